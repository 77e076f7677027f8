//! The rules of time, as pure functions, and the clocks that feed them.
//!
//! | Rule | Where |
//! |---|---|
//! | Has it expired? | [`Lifespan::is_over`] |
//! | Which expiry does a write get? | [`Staged::new`] |
//! | Which deadline does that give, also with `Keep`? | [`Staged::lifespan`] |
//! | Does a read move an idle deadline? | [`Lifespan::renewal`] |

mod clock;
mod expiry;
mod lifespan;
mod staged;
mod timestamp;

pub use clock::{Clock, SharedClock};
pub use expiry::Expiry;
pub use lifespan::{Lifespan, Remaining};
pub use staged::{Staged, Terms};
pub use timestamp::Timestamp;
pub(crate) use timestamp::millis;
