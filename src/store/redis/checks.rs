//! What connecting makes sure of, so that a wrong server fails then, and says why.

use futures_util::future::join_all;
use redis::InfoDict;

use super::{
    commands::{Commands, script::PROBE},
    layout::Layout,
    transport::{Effect::Repeatable, Failure, Router, TOO_OLD, parse, server_mode},
};
use crate::protocol::{Error, Key};

/// Refuses a replica, a Sentinel, and a Cluster's node, which would serve only its own slots.
pub(super) async fn standalone_primary(router: &Router) -> Result<(), Error> {
    let hello = match router.send(0, &("HELLO", 3), Repeatable).await {
        Err(Failure::Replica) if router.is_single() => {
            return Err(Error::invalid_setting("this server is a replica: connect to its primary"));
        }
        result => parse(result, Repeatable)?,
    };
    Err(Error::invalid_setting(match server_mode(&hello).as_deref() {
        Some("cluster") => "this server is part of a Cluster: connect with `Redis::cluster`",
        Some("sentinel") => "this server is a Sentinel: connect with `Redis::sentinel`",
        _ => return Ok(()),
    }))
}

/// No primary may evict keys. One that refuses `INFO`, or leaves its policy out, is accepted.
pub(super) async fn no_eviction(router: &Router) -> Result<(), Error> {
    let primaries = router.primaries().await?;
    let replies = primaries.iter().map(|node| node.send(&("INFO", "memory"), false));
    // A Cluster with one primary down still serves the others' keys, so a failure is no refusal.
    for reply in join_all(replies).await {
        let Ok(memory) = parse::<InfoDict>(reply, Repeatable) else { continue };
        // Some hosted servers have a limit that they do not show.
        let is_limited = memory.get::<u64>("maxmemory") != Some(0);
        if let Some(policy) = memory.get::<String>("maxmemory_policy")
            && policy != "noeviction"
            && is_limited
        {
            return Err(Error::invalid_setting(format!(
                "the Redis server drops live keys when it is full, as its maxmemory-policy is \
                 `{policy}`: set that to `noeviction`, or for a cache, connect with \
                 `Redis::builder().allow_eviction()`"
            )));
        }
    }
    Ok(())
}

/// Tries the newest command that the scripts need, as forks number their versions differently.
pub(super) async fn version(router: &Router, layout: &Layout) -> Result<(), Error> {
    let probe = ("PEXPIRETIME", layout.own_key(0, "layout", b""));
    match router.send(0, &probe, Repeatable).await {
        Err(failure) if failure.is_unknown_command() => Err(Error::invalid_setting(TOO_OLD)),
        // The check of the scripts says which rights the user needs.
        Err(failure) if failure.is_denied() => Ok(()),
        answer => parse(answer, Repeatable),
    }
}

/// Runs a script on each primary, with keys like those of a write.
pub(super) async fn scripts(commands: &Commands) -> Result<(), Error> {
    let key = Key::new("probe");
    let probes = commands.one_bucket_per_primary().into_iter().map(async |bucket| {
        commands.eval(&PROBE, &commands.invocation(&PROBE, bucket, &[&key], 0)).await
    });
    for failure in join_all(probes).await.into_iter().filter_map(Result::err) {
        let cure = match failure.code() {
            _ if let Failure::Unusable(error) = &failure => return Err(error.clone()),
            // A Cluster with one primary down still serves the others' keys.
            None => continue,
            _ if failure.is_transient() => continue,
            Some("CROSSSLOT") => {
                "the database is sharded behind one address, so a script's keys need one hash tag: \
                 connect with a prefix such as `{app}:`"
            }
            _ if failure.is_denied() => {
                "the Redis user lacks a right: it needs `+@scripting +@read +@write +time`, and the \
                 keys under the prefix and its sibling, which are `~ttl:* ~ttl#ttl:*` by default"
            }
            _ => {
                "the server cannot run Lua scripts with a `#!lua` line, as Redis 7.0 does: use \
                 Redis 7.0 or later, or Valkey, with `EVAL` and `EVALSHA` on"
            }
        };
        let cause = match failure.into_error(Repeatable) {
            Error::Store(cause) => cause.to_string(),
            other => other.to_string(),
        };
        return Err(Error::invalid_setting(format!("{cure} ({cause})")));
    }
    Ok(())
}

/// Gives `layout` the version that its prefix already has, or records the newest for a new prefix.
pub(super) async fn adopt_layout(router: &Router, layout: &mut Layout) -> Result<(), Error> {
    let (key, buckets) = (layout.own_key(0, "layout", b""), layout.buckets());
    let [first, newest] = [1, 2].map(|version| format!("{version} buckets={buckets}"));
    // The record is read first: a full server refuses even a write that would change nothing.
    let mut found: Option<String> = router.query(0, ("GET", key), Repeatable).await?;
    // One server has only one way to lay keys out, so it needs no record.
    if found.is_none() && buckets > 1 {
        found = router.query(0, ("SET", key, &newest, "NX", "GET"), Repeatable).await?;
    }
    match found {
        Some(found) if found == first => layout.honours_hash_tags = false,
        Some(found) if found != newest => return Err(Error::UnknownFormat { found }),
        _ => {}
    }
    Ok(())
}
