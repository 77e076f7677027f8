//! What connecting makes sure of, so that a wrong server fails then, and says why.

use redis::InfoDict;

use super::{
    layout::Layout,
    transport::{Effect::Repeatable, Failure, Router, TOO_OLD, parse, server_mode},
};
use crate::protocol::Error;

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
    for reply in futures_util::future::join_all(replies).await {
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
        answer => parse(answer, Repeatable),
    }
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
