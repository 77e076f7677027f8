//! The smallest store: get, set and delete on raw bytes, with no notion of time.
//! The layer builds everything else from those three.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use tower::{Layer, service_fn};
use tower_ttl::{
    Error, Key, Kv, Request, Response, TtlLayer,
    protocol::{Op, Store, Value},
};

/// A store over a `HashMap`. Checking the guards is optional, and makes it safe to share.
pub fn tiny_store() -> impl Store {
    let map: Arc<Mutex<HashMap<Key, Bytes>>> = Arc::default();
    service_fn(move |request: Request| {
        let map = Arc::clone(&map);
        async move {
            let mut map = map.lock().expect("no holder panics");
            let stored = request.op.key().and_then(|key| map.get(key)).cloned().map(Value::from);
            Ok::<_, Error>(match request.op {
                Op::Get { .. } => Response::found(stored),
                Op::Set { guard, .. } | Op::Delete { guard, .. }
                    if !guard.allows(stored.as_ref()) =>
                {
                    Response::written(false)
                }
                Op::Set { key, value, .. } => {
                    map.insert(key, value.into_bytes()?);
                    Response::written(true)
                }
                Op::Delete { key, .. } => Response::written(map.remove(&key).is_some()),
                _ => Response::Unsupported,
            })
        }
    })
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let store = tiny_store();
    let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(store.clone()));
    kv.set("user", r#"{"name":"Ada"}"#).await?;
    println!("stored:    {:?}", Kv::new(store).require("user").await?);
    println!("time left: {:?}", kv.ttl("user").await?.and_then(|remaining| remaining.left()));
    println!("taken:     {:?}", kv.take("user").await?);
    Ok(())
}
