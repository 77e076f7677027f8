//! The layer's own entries in the store below. They expire there, so no instance's clock matters.

use std::time::Duration;

use uuid::Uuid;

use super::pointer::Name;
use crate::{
    TtlService,
    protocol::{
        BoxStore, Error, Expiry, Extensions, Guard, Key, Op, RESERVED_PREFIX, Request, Response,
        Value, send,
    },
};

/// An empty entry that says something for as long as it lives.
#[derive(Clone, Copy)]
pub(super) enum Flag {
    /// The stream is being uploaded, or was committed within the grace.
    Upload(Name),
    /// The stream is needed for a download, a copy or a move, or is in its last grace.
    Hold(Name),
    /// The stream was found unused, and has been given its last grace.
    Unused(Name),
    /// An instance is reclaiming, or has just done so.
    Turn,
}

impl Flag {
    fn key(self) -> Key {
        own_key(&match self {
            Self::Upload(name) => format!("upload/{:032x}", name.stream),
            Self::Hold(name) => format!("hold/{:032x}", name.stream),
            Self::Unused(name) => format!("unused/{:032x}", name.stream),
            Self::Turn => "turn".into(),
        })
    }
}

fn own_key(name: &str) -> Key {
    Key::joined(RESERVED_PREFIX, format!("objects/1/{name}").as_bytes())
}

/// The store below, behind a layer that builds every operation on it and adds no expiry of its own.
pub(super) struct Ledger(pub(super) TtlService<BoxStore>);

impl Ledger {
    pub(super) async fn send(&self, request: impl Into<Request>) -> Result<Response, Error> {
        send(self.0.clone(), request).await
    }

    /// Reads a value as it is stored, and renews nothing.
    pub(super) async fn peek(
        &self,
        key: Key,
        extensions: &Extensions,
    ) -> Result<Option<Value>, Error> {
        let extensions = extensions.clone().without_expiry();
        let load = Request { op: Op::Load { key, renew: false }, extensions };
        Ok(self.send(load).await?.into_entry()?.map(|(value, _)| value))
    }

    /// Raises `flag` for `life` from now, if `guard` holds for it.
    pub(super) async fn raise(
        &self,
        flag: Flag,
        life: Duration,
        guard: Guard,
    ) -> Result<bool, Error> {
        let set = Request::from(Op::Set { key: flag.key(), value: "".into(), guard });
        self.send(set.ttl(life)).await?.into_committed()
    }

    pub(super) async fn is_raised(&self, flag: Flag) -> Result<bool, Error> {
        match self.send(Op::Ttl { key: flag.key() }).await? {
            Response::Remaining(_) => Ok(true),
            Response::Missing => Ok(false),
            other => Err(other.unexpected()),
        }
    }

    pub(super) async fn lower(&self, flag: Flag) -> Result<(), Error> {
        self.send(Request::delete(flag.key())).await?.into_committed().map(drop)
    }

    /// The id of the store, once it has had a stream. It is read each time: a store that has been
    /// emptied gets a new one, and so never takes the streams of its backup for unused.
    pub(super) async fn store_id(&self) -> Result<Option<u128>, Error> {
        let Some(id) = self.peek(own_key("store"), &Extensions::default()).await? else {
            return Ok(None);
        };
        let id =
            str::from_utf8(&id.into_bytes()?).ok().and_then(|id| u128::from_str_radix(id, 16).ok());
        id.map(Some).ok_or_else(|| Error::damaged("the id of the store's objects"))
    }

    pub(super) async fn new_name(&self) -> Result<Name, Error> {
        let mut store = self.store_id().await?;
        if store.is_none() {
            let value = Uuid::new_v4().simple().to_string().into();
            let set = Request::from(Op::Set { key: own_key("store"), value, guard: Guard::Absent });
            self.send(set.ttl(Expiry::Never)).await?.into_committed()?;
            store = self.store_id().await?;
        }
        let store = store.ok_or_else(|| Error::store("it did not keep the id of its objects"))?;
        Ok(Name { store, stream: Uuid::new_v4().as_u128() })
    }
}
