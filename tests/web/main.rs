//! The examples over real HTTP on loopback, the axum and session glue, and telemetry.

#[path = "../support/eventually.rs"]
mod eventually;
mod racing_examples;
mod responses;
mod rig;
mod server;
mod server_events;
mod session_store;
mod sessions;
mod small_examples;
mod telemetry;

#[path = "../../examples"]
#[allow(dead_code, unreachable_pub)]
mod examples {
    pub mod login_code;
    pub mod read_through;
    pub mod seat_holds;
    pub mod server;
    pub mod sessions;
    pub mod single_job;
    pub mod tokens;
}
