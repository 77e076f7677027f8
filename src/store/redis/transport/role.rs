//! Telling a primary from a replica, which would serve values that its primary has deleted.

use redis::{Cmd, FromRedisValue, Value};

/// `HELLO` gives the role to every user, while `ROLE` and `INFO` need rights of their own.
pub(crate) fn role_query() -> Cmd {
    let mut hello = redis::cmd("HELLO");
    hello.arg(3);
    hello
}

/// `standalone`, `cluster` or `sentinel`, from the reply to [`role_query`].
pub(crate) fn server_mode(hello: &Value) -> Option<String> {
    field(hello, "mode")
}

/// A Cluster's replica does not count: it redirects every command on a key to its primary.
pub(crate) fn is_replica(hello: &Value) -> bool {
    field(hello, "role").as_deref() == Some("replica")
        && server_mode(hello).as_deref() != Some("cluster")
}

fn field(hello: &Value, name: &str) -> Option<String> {
    let is_name = |key: &Value| matches!(key, Value::BulkString(key) if key == name.as_bytes());
    let (_, value) = hello.as_map_iter()?.find(|(key, _)| is_name(key))?;
    String::from_redis_value_ref(value).ok()
}
