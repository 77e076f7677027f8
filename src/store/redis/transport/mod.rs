//! Connections, and routing a command to the server that has its keys.

mod batch;
#[cfg(feature = "redis-cluster")]
mod cluster;
mod connection;
mod connection_config;
mod credentials;
mod failure;
mod keepalive;
mod node;
mod outage;
mod pipeline;
mod role;
mod router;
#[cfg(feature = "redis-sentinel")]
mod sentinel;
mod socket;
#[cfg(feature = "redis-tls")]
mod tls;

#[cfg(feature = "redis-cluster")]
pub(super) use self::cluster::Cluster;
pub use self::credentials::RedisCredentials;
#[cfg(feature = "redis-sentinel")]
pub(super) use self::sentinel::Sentinel;
#[cfg(feature = "redis-tls")]
pub(super) use self::tls::TlsSettings;
pub(super) use self::{
    connection::Connection,
    connection_config::ConnectionConfig,
    credentials::CredentialSource,
    failure::{CommandResult, Effect, Failure, TOO_OLD, parse, partly_done},
    node::Node,
    role::{is_replica, role_query, server_mode},
    router::{Router, Topology},
};
