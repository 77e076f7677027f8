//! The names of the keys on the server. `docs/formats.md` describes them.

use std::collections::HashMap;

use redis::{Cmd, FromRedisValue};

use super::{Server, link::Effect};
use crate::protocol::{Error, Key};

/// How many groups the keys of a Cluster are spread over. Each lives in one slot.
#[cfg(feature = "redis-cluster")]
pub(super) const BUCKETS: usize = 64;

pub(super) struct Layout {
    pub(super) prefix: String,
    /// The prefix of our own keys. It does not start with `prefix`, so no user's key can be one.
    sibling: String,
    /// The hash tag of each bucket. A single server has one bucket, with no tag.
    tags: Vec<String>,
}

impl Layout {
    pub(super) fn single(prefix: &str) -> Result<Self, Error> {
        let Some((at, last)) = prefix.char_indices().next_back() else {
            return Err(Error::invalid_setting("the Redis prefix must not be empty"));
        };
        let mark = if last == '#' { '~' } else { '#' };
        let sibling = format!("{}{mark}ttl{last}", &prefix[..at]);
        Ok(Self { prefix: prefix.into(), sibling, tags: vec![String::new()] })
    }

    /// The server looks only at a key's first tag, so braces in a user's key do not matter.
    #[cfg(feature = "redis-cluster")]
    pub(super) fn cluster(prefix: &str) -> Result<Self, Error> {
        static TAGS: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(find_tags);
        if prefix.contains(['{', '}']) {
            return Err(Error::invalid_setting("a prefix on Redis Cluster must not hold braces"));
        }
        Ok(Self { tags: TAGS.clone(), ..Self::single(prefix)? })
    }

    pub(super) fn buckets(&self) -> usize {
        self.tags.len()
    }

    pub(super) fn bucket(&self, key: &[u8]) -> usize {
        match self.tags.len() {
            #[cfg(feature = "redis-cluster")]
            BUCKETS => crc16(key) % BUCKETS,
            _ => {
                let _ = key;
                0
            }
        }
    }

    pub(super) fn value_key(&self, bucket: usize, key: &[u8]) -> Vec<u8> {
        [self.prefix.as_bytes(), self.tags[bucket].as_bytes(), key].concat()
    }

    /// The length of what precedes the user's key in a value key.
    pub(super) fn lead(&self, bucket: usize) -> usize {
        self.prefix.len() + self.tags[bucket].len()
    }

    pub(super) fn own_key(&self, bucket: usize, kind: &str, name: &[u8]) -> Vec<u8> {
        [self.sibling.as_bytes(), self.tags[bucket].as_bytes(), kind.as_bytes(), name].concat()
    }

    /// The user's key in a value key, or `None` if that is not one of ours.
    pub(super) fn user_key(&self, stored: &[u8]) -> Option<Key> {
        let rest = stored.strip_prefix(self.prefix.as_bytes())?;
        if self.buckets() == 1 {
            return Some(Key::new(rest));
        }
        let (tag, key) = rest.split_at(rest.iter().position(|&byte| byte == b'}')? + 1);
        (tag == self.tags[self.bucket(key)].as_bytes()).then(|| Key::new(key))
    }

    /// A `SCAN` pattern for the value keys whose user's key starts with `start`.
    pub(super) fn pattern(&self, start: &[u8]) -> Vec<u8> {
        let escape = |text: &[u8]| {
            let escaped = text.iter().flat_map(|&byte| {
                b"*?[]\\".contains(&byte).then_some(b'\\').into_iter().chain([byte])
            });
            escaped.collect::<Vec<u8>>()
        };
        let tag: &[u8] = if self.buckets() == 1 { b"" } else { b"{*}" };
        [&escape(self.prefix.as_bytes()), tag, &escape(start), b"*"].concat()
    }
}

#[cfg(feature = "redis-cluster")]
fn crc16(bytes: &[u8]) -> usize {
    crc16::State::<crc16::XMODEM>::calculate(bytes).into()
}

/// Each tag is the smallest number that hashes to its bucket's slot.
#[cfg(feature = "redis-cluster")]
fn find_tags() -> Vec<String> {
    use super::cluster::{SLOTS, slot_of};
    let (mut tags, mut found) = (vec![String::new(); BUCKETS], 0);
    for number in (0_u32..).map(|number| number.to_string()) {
        let slot = crc16(number.as_bytes()) % SLOTS;
        let bucket = slot / (SLOTS / BUCKETS);
        if slot == slot_of(bucket) && tags[bucket].is_empty() {
            tags[bucket] = format!("{{{number}}}");
            found += 1;
        }
        if found == BUCKETS {
            break;
        }
    }
    tags
}

impl Server {
    /// Makes sure that the server is fit, and that no instance has laid the prefix out differently.
    pub(super) async fn check_layout(&self) -> Result<(), Error> {
        let (key, buckets) = (self.layout.own_key(0, "layout", b""), self.layout.buckets());
        if buckets == 1 {
            self.check_stands_alone().await?;
        }
        let ask = async |command: &Cmd| {
            self.link.query::<Option<String>>(0, command, Effect::Repeatable).await
        };
        let ours = format!("1 buckets={buckets}");
        // It is read first, as a full server refuses even a write that would change nothing.
        let mut found = ask(redis::cmd("GET").arg(&key)).await?;
        // One server has only one way to lay keys out, so it needs no record.
        if found.is_none() && buckets > 1 {
            found = ask(redis::cmd("SET").arg((&key, &ours, "NX", "GET"))).await?;
        }
        match found {
            Some(found) if found != ours => Err(Error::UnknownFormat { found }),
            _ => Ok(()),
        }
    }

    /// A node of a Cluster would serve the keys of its own slots, and fail only on the others.
    async fn check_stands_alone(&self) -> Result<(), Error> {
        let hello: HashMap<String, redis::Value> =
            self.link.query(0, redis::cmd("HELLO").arg(3), Effect::Repeatable).await?;
        let mode = hello.get("mode").and_then(|mode| String::from_redis_value_ref(mode).ok());
        Err(Error::invalid_setting(match mode.as_deref() {
            Some("cluster") => "this server is part of a Cluster: connect with `Redis::cluster`",
            Some("sentinel") => "this server is a Sentinel: connect with `Redis::sentinel`",
            _ => return Ok(()),
        }))
    }
}
