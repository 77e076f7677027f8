//! Random histories on a real server, checked against a simple model.

#[path = "../support/model/mod.rs"]
mod driver;

use std::sync::Arc;

use tokio::sync::Mutex;
use tower::{ServiceExt, service_fn};
use tower_ttl::{Clock, Request, protocol::Timestamp};

use self::driver::check;
use crate::rig::{Schema, session};

/// The store's clock function is made to read a table, which is set before each call.
#[tokio::test]
async fn one_server_follows_the_model() {
    let admin = Arc::new(session().await);
    check(6, async |targets| {
        let schema = Schema::new();
        let (store, name) = (schema.store().await, schema.name);
        let replace = format!(
            "CREATE TABLE {name}.clock AS SELECT 0::bigint AS now;
             CREATE OR REPLACE FUNCTION {name}.ttl_now() RETURNS bigint LANGUAGE sql VOLATILE
             RETURN (SELECT now FROM {name}.clock)"
        );
        admin.batch_execute(&replace).await.unwrap();
        let shared = Arc::new((Arc::clone(&admin), targets.clock(), name, Mutex::new(0)));
        targets.add_server(service_fn(move |request: Request| {
            let (store, shared) = (store.clone(), Arc::clone(&shared));
            async move {
                let (admin, clock, name, shown) = &*shared;
                let mut shown = shown.lock().await;
                let now = Timestamp::from(Clock::now(clock)).as_millis();
                if std::mem::replace(&mut *shown, now) != now {
                    admin
                        .batch_execute(&format!("UPDATE {name}.clock SET now = {now}"))
                        .await
                        .unwrap();
                }
                drop(shown);
                store.oneshot(request).await
            }
        }))
    })
    .await;
}
