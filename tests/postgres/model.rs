//! Random histories on a real server, checked against a simple model.

#[path = "../support/model/mod.rs"]
mod driver;

use std::sync::Arc;

use self::driver::check;
use crate::{
    clock::on_clock,
    rig::{Schema, session},
};

#[tokio::test]
async fn one_server_follows_the_model() {
    let admin = Arc::new(session().await);
    check(6, async |targets| {
        let schema = Schema::new();
        let store = on_clock(schema.store().await, &schema.name, &admin, targets.clock()).await;
        targets.add_server(store)
    })
    .await;
}
