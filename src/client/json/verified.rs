//! The shapes that are known to read back, in a table of fixed size that takes no lock.
//!
//! A shape that is pushed out is only verified again.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::shape::Shape;

const SLOTS: usize = 1 << 14;

static TABLE: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];

/// Each shape has two slots, so that two busy shapes rarely keep pushing each other out.
#[inline]
fn slots(shape: Shape) -> [&'static AtomicU64; 2] {
    [shape.hash, shape.hash >> 32].map(|bits| &TABLE[bits as usize % SLOTS])
}

#[inline]
pub(super) fn contains(shape: Shape) -> bool {
    !shape.opaque && slots(shape).iter().any(|slot| slot.load(Relaxed) == shape.hash)
}

pub(super) fn insert(shape: Shape) {
    if !shape.opaque && !contains(shape) {
        let slots = slots(shape);
        let free = slots.into_iter().find(|slot| slot.load(Relaxed) == 0);
        free.unwrap_or_else(|| slots[fastrand::usize(..2)]).store(shape.hash, Relaxed);
    }
}
