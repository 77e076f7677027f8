//! The middleware. `docs/architecture.md` follows one write through it.

mod bulk;
mod clock;
mod dense;
mod due_index;
mod events;
mod evicted;
mod future;
mod layer;
mod ledger;
mod observe;
mod ops;
mod pass;
mod read;
mod records;
mod service;
mod shared;
mod steps;
mod sweep;
mod sweeper;
mod write;

pub use clock::Clock;
pub use future::ResponseFuture;
pub use layer::TtlLayer;
pub use service::TtlService;
