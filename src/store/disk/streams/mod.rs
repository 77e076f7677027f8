//! The files that hold streams, and the values that are too large for a row.

mod blocks;
mod file;
mod upload;

pub(super) use self::{
    file::{Release, StreamFile, read_whole},
    upload::Uploader,
};
