//! Finds the entries that are due, and reclaims them in batches.
//!
//! `sweep` finds them: in the records (`drain`), in the store's own index, or in a list of its keys.
//! `pass` reclaims them, with `helpers` if it is behind, and `backlog` keeps those that it could not.
//! `next_due` says when to sweep again.

mod backlog;
mod drain;
mod helpers;
mod next_due;
mod pass;
mod sweep;

pub(super) use self::{
    pass::{BATCH, Mode},
    sweep::{MAX_BACKOFF, Sweeper, TICK},
};
