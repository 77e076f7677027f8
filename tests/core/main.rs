//! The tests that need no optional feature and no server.

mod abandoned_futures;
mod bare_store;
mod bulk_deletes;
mod clock_steps;
mod codecs;
mod conformance;
mod dropped_deadlines;
mod due_index;
mod envelopes;
mod events;
mod fanout_coherence;
mod fanout_failures;
mod fanout_reads;
mod fanout_writes;
mod health;
mod indexed;
mod keyspace_settings;
mod keyspace_updates;
mod keyspaces;
mod leases;
mod limits;
mod loading;
mod loading_failures;
mod loading_options;
mod loading_shared;
mod manual;
mod memory;
mod model;
mod native_stores;
mod opening;
mod polling;
mod prefixes;
mod pressure;
mod records;
mod requests;
mod rig;
mod round_trips;
mod several_keys;
mod shared_moves;
mod shared_store;
mod short_ways;
mod stacked_layers;
mod stacks;
mod sweeper;
mod sweeps;
mod tag_formats;
mod tag_lists;
mod time_rules;
mod tokio_clock;
mod untyped_expiries;
mod wrong_stores;

#[path = "../../examples/indexed_store.rs"]
#[allow(dead_code, unreachable_pub)]
mod indexed_store;

#[path = "../support/layers.rs"]
mod layers;

#[path = "../../examples/tiny_store.rs"]
#[allow(dead_code, unreachable_pub)]
mod tiny_store;

#[path = "../support/paused_time.rs"]
mod paused_time;
