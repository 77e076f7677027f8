//! The files that hold streams, and the values that are too large for the database.

mod debris;
mod file;
mod upload;
mod uses;

pub(super) use self::{
    debris::{Leftovers, remove_unused},
    file::{StreamFile, read_whole},
    uses::Uses,
};
