//! Fuzzes the parser that `PARSER` names. `src/fuzz.rs` has the names.
//!
//! ```text
//! PARSER=envelope cargo +nightly fuzz run -s none -a parsers -- -max_total_time=600
//! ```

#![no_main]

use std::sync::LazyLock;

use tower_ttl::fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let wanted = std::env::var("PARSER").expect("set PARSER");
    TARGETS.iter().find(|(name, ..)| *name == wanted).expect("no such parser")
});

// The input is tried as it is, and laid over each seed, which leads past the headers.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (_, check, seeds) = *TARGET;
    check(input);
    if let Some((&cut, rest)) = input.split_first() {
        for seed in *seeds {
            let (head, tail) = seed.split_at(seed.len().min(cut.into()));
            check(&[head, rest, tail.get(rest.len()..).unwrap_or_default()].concat());
        }
    }
});
