//! The examples over real HTTP on loopback, the HTTP layers, the axum and session glue, and telemetry.

#[path = "../support/eventually.rs"]
mod eventually;
mod idempotency;
mod idempotency_failures;
mod instances;
mod plain_hyper;
#[cfg(feature = "postgres")]
#[path = "../support/postgres/mod.rs"]
mod postgres_servers;
mod racing_examples;
mod rate_limit;
#[cfg(feature = "redis")]
#[path = "../support/redis/mod.rs"]
mod redis_servers;
mod responses;
mod rig;
mod serve;
mod server;
mod server_events;
mod session_index;
mod session_store;
mod sessions;
mod small_examples;
mod telemetry;
mod till;

#[path = "../../examples"]
#[allow(dead_code, unreachable_pub)]
mod examples {
    pub mod idempotency;
    pub mod login_code;
    pub mod rate_limit;
    pub mod read_through;
    pub mod seat_holds;
    pub mod server;
    pub mod sessions;
    pub mod single_job;
    pub mod tokens;
}
