//! Tools for testing code that uses this crate, and stores written for it.

mod clock;
pub mod conformance;
mod faulty;
mod tokio_clock;

pub use clock::ManualClock;
pub use faulty::{Fault, Faulty};
pub use tokio_clock::TokioClock;
