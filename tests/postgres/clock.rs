//! A store whose server takes its time from a clock of the test.

use std::sync::Arc;

use tokio::sync::Mutex;
use tokio_postgres::Client;
use tower::{ServiceExt, service_fn};
use tower_ttl::{
    Clock, Request,
    protocol::{Store, Timestamp},
    store::Postgres,
};

/// Makes the clock function in `schema` read a table, which is set to `clock` before each call.
pub(crate) async fn on_clock<C: Clock>(
    store: Postgres,
    schema: &str,
    admin: &Arc<Client>,
    clock: C,
) -> impl Store + use<C> {
    let replace = format!(
        "CREATE TABLE {schema}.clock AS SELECT 0::bigint AS now;
         GRANT SELECT ON {schema}.clock TO PUBLIC;
         CREATE OR REPLACE FUNCTION {schema}.ttl_now() RETURNS bigint LANGUAGE sql VOLATILE
         RETURN (SELECT now FROM {schema}.clock)"
    );
    admin.batch_execute(&replace).await.unwrap();
    let shared = Arc::new((Arc::clone(admin), clock, schema.to_owned(), Mutex::new(0)));
    service_fn(move |request: Request| {
        let (store, shared) = (store.clone(), Arc::clone(&shared));
        let set_clock = async move {
            let (admin, clock, schema, shown) = &*shared;
            let mut shown = shown.lock().await;
            let now = Timestamp::from(clock.now()).as_millis();
            if std::mem::replace(&mut *shown, now) != now {
                let update = format!("UPDATE {schema}.clock SET now = {now}");
                admin.batch_execute(&update).await.unwrap();
            }
        };
        async move {
            // In a task, so that a caller who stops polling keeps no lock.
            let _ = tokio::spawn(set_clock).await;
            store.oneshot(request).await
        }
    })
}
