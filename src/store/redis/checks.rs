//! What connecting makes sure of, so that a wrong server fails then, and says why.

use std::collections::HashMap;

use redis::FromRedisValue;

use super::{
    Server,
    failure::{Effect::Repeatable, TOO_OLD, parse},
};
use crate::protocol::Error;

impl Server {
    pub(super) async fn check(&self) -> Result<(), Error> {
        if self.layout.buckets() == 1 {
            self.check_stands_alone().await?;
        }
        self.check_commands().await?;
        self.check_layout().await
    }

    /// A node of a Cluster would serve the keys of its own slots, and fail only on the others.
    async fn check_stands_alone(&self) -> Result<(), Error> {
        let hello: HashMap<String, redis::Value> =
            self.link.query(0, ("HELLO", 3), Repeatable).await?;
        let mode = hello.get("mode").and_then(|mode| String::from_redis_value_ref(mode).ok());
        Err(Error::invalid_setting(match mode.as_deref() {
            Some("cluster") => "this server is part of a Cluster: connect with `Redis::cluster`",
            Some("sentinel") => "this server is a Sentinel: connect with `Redis::sentinel`",
            _ => return Ok(()),
        }))
    }

    /// Tries the newest command that the scripts need, as forks number their versions differently.
    async fn check_commands(&self) -> Result<(), Error> {
        let probe = ("PEXPIRETIME", self.layout.own_key(0, "layout", b""));
        match self.link.send(0, &probe, Repeatable).await {
            Err(failure) if failure.is_unknown_command() => Err(Error::invalid_setting(TOO_OLD)),
            answer => parse(answer, Repeatable),
        }
    }

    /// No instance may have laid the prefix out differently.
    async fn check_layout(&self) -> Result<(), Error> {
        let (key, buckets) = (self.layout.own_key(0, "layout", b""), self.layout.buckets());
        let ours = format!("1 buckets={buckets}");
        // It is read first, as a full server refuses even a write that would change nothing.
        let mut found: Option<String> = self.link.query(0, ("GET", key), Repeatable).await?;
        // One server has only one way to lay keys out, so it needs no record.
        if found.is_none() && buckets > 1 {
            found = self.link.query(0, ("SET", key, &ours, "NX", "GET"), Repeatable).await?;
        }
        match found {
            Some(found) if found != ours => Err(Error::UnknownFormat { found }),
            _ => Ok(()),
        }
    }
}
