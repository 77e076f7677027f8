//! The names of the keys on the server. `docs/formats.md` describes them.

use std::io::Write;

use ahash::HashMap;
use redis::{RedisWrite, ToRedisArgs};

#[cfg(feature = "redis-cluster")]
use super::buckets::{self, BUCKETS};
use crate::protocol::{Error, Key};

/// The name of a key, in parts, so that it is written straight into a command.
#[derive(Clone, Copy)]
pub(crate) struct Name<'a>([&'a [u8]; 4]);

impl Name<'_> {
    pub(crate) fn to_vec(self) -> Vec<u8> {
        self.0.concat()
    }
}

impl ToRedisArgs for Name<'_> {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        let mut arg = out.writer_for_next_arg();
        for part in self.0 {
            arg.write_all(part).expect("a command is built in memory");
        }
    }
}

pub(crate) struct Layout {
    pub(crate) prefix: String,
    /// The prefix of our own keys. It does not start with `prefix`, so no user's key can be one.
    sibling: String,
    /// The hash tag of each bucket. A single server has one bucket, with no tag.
    tags: Vec<String>,
    /// Whether a key's `{tag}` chooses its bucket, as in layout 2. Layout 1 hashes the whole key.
    pub(crate) honours_hash_tags: bool,
}

impl Layout {
    pub(crate) fn single(prefix: &str) -> Result<Self, Error> {
        let Some((at, last)) = prefix.char_indices().next_back() else {
            return Err(Error::invalid_setting("the Redis prefix must not be empty"));
        };
        let mark = if last == '#' { '~' } else { '#' };
        let sibling = format!("{}{mark}ttl{last}", &prefix[..at]);
        Ok(Self {
            prefix: prefix.into(),
            sibling,
            tags: vec![String::new()],
            honours_hash_tags: false,
        })
    }

    /// The server looks only at a key's first tag, which is the bucket's.
    #[cfg(feature = "redis-cluster")]
    pub(crate) fn cluster(prefix: &str) -> Result<Self, Error> {
        static TAGS: std::sync::LazyLock<Vec<String>> =
            std::sync::LazyLock::new(buckets::find_tags);
        if prefix.contains(['{', '}']) {
            return Err(Error::invalid_setting("a prefix on Redis Cluster must not hold braces"));
        }
        Ok(Self { tags: TAGS.clone(), honours_hash_tags: true, ..Self::single(prefix)? })
    }

    pub(crate) fn buckets(&self) -> usize {
        self.tags.len()
    }

    pub(crate) fn bucket(&self, key: &[u8]) -> usize {
        match self.tags.len() {
            #[cfg(feature = "redis-cluster")]
            BUCKETS if self.honours_hash_tags => buckets::bucket_of(buckets::hash_tag(key)),
            #[cfg(feature = "redis-cluster")]
            BUCKETS => buckets::bucket_of(key),
            _ => {
                let _ = key;
                0
            }
        }
    }

    /// Refuses an `atomic` that no one script can make.
    pub(crate) fn check_one_bucket(&self, keys: &[&Key]) -> Result<(), Error> {
        if keys.windows(2).all(|pair| self.bucket(pair[0]) == self.bucket(pair[1])) {
            return Ok(());
        }
        Err(Error::unsupported(if self.honours_hash_tags {
            "an `atomic` across the slots of a Redis Cluster: give its keys the same `{tag}`"
        } else {
            "an `atomic` across the slots of a Redis Cluster. This prefix has the layout of 0.1.0, \
             which ignores `{tag}`: use a new prefix, and give the keys the same `{tag}`"
        }))
    }

    pub(crate) fn by_bucket<'k>(&self, keys: &'k [Key]) -> HashMap<usize, Vec<&'k Key>> {
        let mut buckets: HashMap<_, Vec<_>> = HashMap::default();
        keys.iter().for_each(|key| buckets.entry(self.bucket(key)).or_default().push(key));
        buckets
    }

    pub(crate) fn value_key<'a>(&'a self, bucket: usize, key: &'a [u8]) -> Name<'a> {
        Name([self.prefix.as_bytes(), self.tags[bucket].as_bytes(), b"", key])
    }

    pub(crate) fn own_key<'a>(&'a self, bucket: usize, kind: &'a str, name: &'a [u8]) -> Name<'a> {
        Name([self.sibling.as_bytes(), self.tags[bucket].as_bytes(), kind.as_bytes(), name])
    }

    /// What the wake keys start with. Each ends in its bucket's tag.
    pub(crate) fn wake_prefix(&self) -> String {
        format!("{}wake", self.sibling)
    }

    pub(crate) fn bucket_of_wake_key(&self, stored: &[u8]) -> Option<usize> {
        let tag = stored.strip_prefix(self.wake_prefix().as_bytes())?;
        self.tags.iter().position(|known| known.as_bytes() == tag)
    }

    /// The user's key in a value key, or `None` if that is not one of ours.
    pub(crate) fn user_key(&self, stored: &[u8]) -> Option<Key> {
        let rest = stored.strip_prefix(self.prefix.as_bytes())?;
        if self.buckets() == 1 {
            return Some(Key::new(rest));
        }
        let (tag, key) = rest.split_at(rest.iter().position(|&byte| byte == b'}')? + 1);
        (tag == self.tags[self.bucket(key)].as_bytes()).then(|| Key::new(key))
    }

    /// A `SCAN` pattern for the value keys whose user's key starts with `start`.
    pub(crate) fn pattern(&self, start: &[u8]) -> Vec<u8> {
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
