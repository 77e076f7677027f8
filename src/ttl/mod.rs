//! The middleware. `docs/architecture.md` follows one write through it.
//!
//! Each file imports only those below it in this list.
//!
//! | Part | Job |
//! |---|---|
//! | `service`, `future`, `observe` | The tower `Service`, its response future, its span and counts |
//! | `background` | The task that sweeps and trims |
//! | `dispatch` | Which code serves each operation |
//! | `fast` | The short ways for a read, a plain set and a change of one key |
//! | `listing` | The operations on all the keys with a prefix |
//! | `mutate` | Starting a mutation apart from its caller |
//! | `startup` | The handshake, which runs once |
//! | `sweeper` | Finding and reclaiming what is due |
//! | `engine` | Reading, deciding and committing, under the key locks |
//! | `index` | The key locks, and the records of a plain store |
//! | `layer` | The settings |

mod background;
mod dispatch;
mod engine;
mod fast;
mod future;
mod index;
mod layer;
mod listing;
mod mutate;
mod observe;
mod service;
mod startup;
mod sweeper;

#[cfg(any(test, fuzzing))]
pub(crate) use engine::tag_lists::fuzz as fuzz_tag_list;
pub use future::ResponseFuture;
pub use layer::TtlLayer;
pub use service::TtlService;
