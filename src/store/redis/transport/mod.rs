//! Connections, and routing a command to the server that has its keys.

mod backlog;
mod batch;
#[cfg(feature = "redis-cluster")]
mod cluster;
mod connection_config;
mod failure;
mod node;
mod outage;
mod pipeline;
mod role;
mod router;
#[cfg(feature = "redis-sentinel")]
mod sentinel;

#[cfg(feature = "redis-cluster")]
pub(super) use self::cluster::Cluster;
#[cfg(feature = "redis-sentinel")]
pub(super) use self::sentinel::Sentinel;
pub(super) use self::{
    connection_config::ConnectionConfig,
    failure::{CommandResult, Effect, Failure, TOO_OLD, parse, partly_done},
    node::Node,
    role::{is_replica, role_query, server_mode},
    router::{Router, Topology},
};
