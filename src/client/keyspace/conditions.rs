//! Conditions on decoded values, and sending a keyspace's write that may have one.

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use serde::{Serialize, de::DeserializeOwned};

use super::{Keyspace, json::encode};
use crate::{
    client::{AtomicCall, Call},
    protocol::{Error, Guard, Lifespan, Remaining, Response, Timestamp},
};

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// Makes `call` act only if the live value equals `old` as a `T`.
    pub(super) fn if_equals<'a>(&'a self, call: AtomicCall<'a>, old: &T) -> AtomicCall<'a>
    where
        T: PartialEq,
    {
        let expected = match encode(self.name(), old) {
            Ok(expected) => expected,
            Err(error) => return AtomicCall::new(call.kv, Err(error)),
        };
        let mut call = call.guarded(Guard::equals(expected.clone()));
        call.matches = Some(Box::new(move |stored| {
            Ok(self.comparable(stored)? == self.comparable(&expected)?)
        }));
        call
    }

    /// Decodes with a fixed remaining time, so that `ON_LOAD` cannot make equal values differ.
    fn comparable(&self, json: &[u8]) -> Result<T, Error> {
        self.decode_loaded(json, Remaining::new(Lifespan::FOREVER, Timestamp::EPOCH))
    }
}

pub(super) fn send<'a, R: 'a>(
    call: AtomicCall<'a>,
    output: fn(bool) -> R,
) -> BoxFuture<'a, Result<R, Error>> {
    match call {
        // This call needs only one request, so the key and the value are moved rather than cloned.
        AtomicCall { kv, request: Ok(request), matches: None } => {
            Call::new(kv, request, Response::into_committed).map_ok(output).boxed()
        }
        call => call.kv.send_prepared(vec![call], |mut only| only.pop()).map_ok(output).boxed(),
    }
}
