use std::sync::Arc;

use tower_ttl::testing::conformance::Suite;

use crate::{
    clock::on_clock,
    rig::{Schema, session},
    support::Server,
};

/// The role has the rights that the manual names, and no others.
#[tokio::test(flavor = "multi_thread")]
async fn the_suite_passes_with_the_least_rights_and_the_strictest_isolation() {
    let (server, admin) = (Server::shared(), Arc::new(session().await));
    server.query(
        "CREATE ROLE app LOGIN; ALTER ROLE app SET default_transaction_isolation = serializable",
    );
    let suite = Suite::new(async |time| {
        let schema = Schema::new();
        let (name, builder) = (&schema.name, schema.builder().max_connections(2));
        admin.batch_execute(&builder.setup_sql().unwrap()).await.unwrap();
        let grants = format!(
            "GRANT USAGE ON SCHEMA {name} TO app;
             GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {name} TO app;
             GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {name} TO app;"
        );
        admin.batch_execute(&grants).await.unwrap();
        on_clock(builder.connect(&server.url_of("app")).await.unwrap(), name, &admin, time).await
    });
    suite.run().await;
}
