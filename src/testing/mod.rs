//! Tools for testing code that uses this crate, and stores written for it.

mod clock;
pub mod conformance;
mod faulty;

pub use clock::ManualClock;
pub use faulty::{Fault, Faulty};
