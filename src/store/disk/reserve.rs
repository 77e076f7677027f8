//! Space that is set aside for a full disk. A removal is a write too, so without this a store whose
//! disk others have filled could neither delete nor reclaim.

use std::{
    fs::File,
    io::{Seek, SeekFrom, Write},
};

const SIZE: u64 = 1 << 20;
/// How much is given up at a time.
const STEP: u64 = 32 << 10;

pub(super) struct Reserve {
    file: File,
    len: u64,
}

impl Reserve {
    pub(super) fn new(file: File) -> Self {
        Self { len: file.metadata().map_or(0, |file| file.len()), file }
    }

    /// How many bytes the reserve lacks.
    pub(super) fn shortfall(&self) -> u64 {
        SIZE.saturating_sub(self.len)
    }

    /// Takes as much as the disk will give.
    pub(super) fn refill(&mut self) {
        if self.len < SIZE && self.file.seek(SeekFrom::Start(self.len)).is_ok() {
            // Random, since a file system that compresses would set nothing aside for zeros.
            let mut filler = vec![0; self.shortfall() as usize];
            fastrand::fill(&mut filler);
            self.len += self.file.write(&filler).unwrap_or(0) as u64;
        }
    }

    /// Gives some of the reserve back to the disk. `false` if the reserve was empty.
    pub(super) fn draw(&mut self) -> bool {
        let had_some = self.len > 0;
        self.len = self.len.saturating_sub(STEP);
        had_some && self.file.set_len(self.len).is_ok()
    }
}
