//! The short ways: a read of a live value, a plain set, and a change of one key in memory.
//!
//! Each polls its store calls inside `call`, so a store that answers at once costs no task and no boxed
//! future. They decide nothing that the engine would decide otherwise, and hand every other case to it.

mod change;
mod read;
mod ready_store;
mod set;

pub(super) use self::{
    change::change,
    read::read,
    ready_store::ReadyStore,
    set::{lock_set, set},
};
