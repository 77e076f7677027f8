//! `ObjectLayer`, over each store, on object_store's own stores and on a real S3 server.

mod conformance;
mod crashes;
#[path = "../support/eventually.rs"]
mod eventually;
#[path = "../../examples/file_share.rs"]
#[allow(dead_code, unreachable_pub)]
mod file_share;
#[path = "../support/postgres/mod.rs"]
mod postgres;
mod reclaiming;
#[path = "../support/redis/mod.rs"]
mod redis;
mod rig;
mod s3;
#[path = "../support/s3_client.rs"]
mod s3_client;
mod sharing;
mod transfers;
mod values;
