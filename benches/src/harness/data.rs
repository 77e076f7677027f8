//! Keys, values and the order in which they are used, all seeded and made before any timing.

use std::{iter, time::Duration};

use bytes::Bytes;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::Options;

/// A key ends in a 32-bit number, in hexadecimal.
pub const MIN_KEY_LEN: usize = 8;

/// Long enough that nothing expires during a run.
const TTL_MILLIS: std::ops::Range<u64> = 3_600_000..7_200_000;

/// How the steps of a script fall on the keys.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Spread {
    Uniform,
    Zipf,
    OneKey,
}

/// Numbered keys, each with a value of its own.
///
/// One value for all keys would have the threads fight over its reference count.
pub struct Dataset {
    key_len: usize,
    values: Vec<Bytes>,
}

impl Dataset {
    pub fn new(count: usize, options: &Options) -> Self {
        let value = |index: usize| {
            let pattern = index.to_le_bytes().into_iter().cycle();
            let value: Bytes = pattern.take(options.value_size).collect();
            // The first clone of a `Bytes` allocates, which no contender should pay for.
            value.clone()
        };
        Self { key_len: options.key_len, values: (0..count).map(value).collect() }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// A script for each thread. Together they write every key once.
    pub fn fill(&self, threads: usize) -> Vec<Script> {
        self.each_once(threads, true)
    }

    /// A script for each thread. Together they read every key once.
    pub fn read_all(&self, threads: usize) -> Vec<Script> {
        self.each_once(threads, false)
    }

    fn each_once(&self, threads: usize, writes: bool) -> Vec<Script> {
        let share = |thread| (thread..self.len()).step_by(threads).map(|index| (index, writes));
        (0..threads).map(|thread| self.script(share(thread))).collect()
    }

    /// As [`picks`](Self::picks), with every key as likely as any other.
    pub fn uniform(&self, threads: usize, steps: usize, write_percent: u8) -> Vec<Script> {
        self.picks(Spread::Uniform, threads, steps, write_percent)
    }

    /// A script for each thread. Together they take `steps` steps.
    pub fn picks(
        &self,
        spread: Spread,
        threads: usize,
        steps: usize,
        write_percent: u8,
    ) -> Vec<Script> {
        let index = |rng: &mut Rng| match spread {
            Spread::Uniform => rng.usize(..self.len()),
            // Inverts the continuous form of a chance that is one over the rank.
            Spread::Zipf => ((self.len() + 1) as f64).powf(rng.f64()) as usize - 1,
            Spread::OneKey => 0,
        };
        let script = |thread| {
            let mut rng = Rng::with_seed(thread as u64);
            let pick = || (index(&mut rng), rng.u8(..100) < write_percent);
            self.script(iter::repeat_with(pick).take(steps.div_ceil(threads)))
        };
        (0..threads).map(script).collect()
    }

    fn script(&self, picks: impl Iterator<Item = (usize, bool)>) -> Script {
        let mut script = Script { key_len: self.key_len, keys: String::new(), steps: Vec::new() };
        for (position, (index, writes)) in picks.enumerate() {
            script.keys.extend(self.key(index));
            let millis = Rng::with_seed((position * self.len() + index) as u64).u64(TTL_MILLIS);
            let write = writes.then(|| Duration::from_millis(millis));
            script.steps.push(Step { value: self.values[index].clone(), index, write });
        }
        script
    }

    fn key(&self, index: usize) -> impl Iterator<Item = char> {
        // An odd multiplier scatters the numbers and keeps them distinct.
        let id = u32::try_from(index).expect("at most 2^32 keys").wrapping_mul(0x9E37_79B1);
        let digits =
            (0..MIN_KEY_LEN).filter_map(move |at| char::from_digit(id >> (4 * at) & 15, 16));
        "session:".chars().cycle().take(self.key_len - MIN_KEY_LEN).chain(digits)
    }
}

/// One thread's work, laid out in order so that following it adds no cache misses of its own.
pub struct Script {
    key_len: usize,
    keys: String,
    steps: Vec<Step>,
}

/// A read or a write of one key.
pub struct Step {
    /// What to write, or what the read must find.
    pub value: Bytes,
    /// The number of the key, with which the value starts.
    index: usize,
    /// The TTL, if this is a write.
    pub write: Option<Duration>,
}

impl Script {
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// Each step with its key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Step)> {
        let key = |at: usize| &self.keys[at * self.key_len..][..self.key_len];
        self.steps.iter().enumerate().map(move |(at, step)| (key(at), step))
    }
}

impl Step {
    /// Panics unless a read found this step's value. Every contender has its first bytes read: to
    /// compare addresses first would spare only those that keep no copy of their own.
    #[inline]
    pub fn verify(&self, found: Option<Bytes>) {
        let found = found.expect("a live key was missed");
        let same = found.len() == self.value.len()
            && found.first_chunk().is_none_or(|&first| usize::from_le_bytes(first) == self.index);
        assert!(same, "a read gave the wrong value");
    }
}
