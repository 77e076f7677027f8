//! The manual: the README and its pages.
//!
// The code in the pages runs as doctests.
//
// A page ends with the targets of its links, as paths in the repository. `links.md` defines the same
// labels for rustdoc, and goes first, since Markdown takes the first definition of a label.
#![cfg_attr(not(doctest), doc = include_str!("links.md"))]
#![doc = include_str!("../../README.md")]

/// Makes a module of each page. A page whose code needs features is tested only when they are on.
macro_rules! pages {
    ($($name:ident = $path:literal $(needs $($feature:literal)+)?,)*) => {$(
        #[cfg(any(not(doctest), all($($(feature = $feature),+)?)))]
        #[cfg_attr(not(doctest), doc = include_str!("links.md"))]
        #[doc = include_str!(concat!("../../", $path))]
        pub mod $name {}
    )*};
}

pages! {
    architecture = "docs/architecture.md",
    caching = "docs/caching.md",
    changelog = "CHANGELOG.md",
    cluster = "docs/cluster.md",
    coordination = "docs/coordination.md",
    disk = "docs/disk.md",
    events = "docs/events.md",
    files = "docs/files.md" needs "object-store" "redis",
    formats = "docs/formats.md",
    keyspaces = "docs/keyspaces.md",
    migrating = "docs/migrating.md",
    operating = "docs/operating.md",
    performance = "docs/performance.md",
    postgres = "docs/postgres.md" needs "postgres",
    recipes = "docs/recipes.md",
    redis = "docs/redis.md" needs "redis",
    semantics = "docs/semantics.md",
    stores = "docs/stores.md",
    web = "docs/web.md" needs "idempotency" "rate-limit" "sessions",
    writing_a_store = "docs/writing-a-store.md",
}
