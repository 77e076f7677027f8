//! Space that is set aside for a full disk. redb copies each page that it changes, so without this
//! a store that has filled its disk could neither delete nor reclaim.

use std::{
    fs::File,
    io::{Seek, SeekFrom, Write},
};

const SIZE: u64 = 1 << 20;
/// How much is given up at a time.
const STEP: u64 = 32 << 10;
/// How much has to be removed after that before anything is added, so that the next removals find
/// free pages and the reserve lasts.
const MARGIN: i64 = 256 << 10;

pub(super) struct Reserve {
    file: File,
    len: u64,
    /// How many bytes of entries may be added, from when the reserve is drawn on until it is whole.
    pub(super) allowance: Option<i64>,
}

impl Reserve {
    pub(super) fn new(file: File) -> Self {
        Self { file, len: 0, allowance: None }
    }

    /// Takes as much as the disk will give.
    pub(super) fn refill(&mut self) {
        if self.len < SIZE
            && let Ok(len) = self.file.seek(SeekFrom::End(0))
        {
            self.len = len;
            // Random, since a file system that compresses would set nothing aside for zeros.
            let mut filler = [0; 4096];
            while self.len < SIZE {
                fastrand::fill(&mut filler);
                if self.file.write_all(&filler).is_err() {
                    return;
                }
                self.len += filler.len() as u64;
            }
            self.allowance = None;
        }
    }

    /// Gives some back to the disk, and says whether there was any.
    pub(super) fn draw(&mut self) -> bool {
        let len = self.file.metadata().map_or(0, |file| file.len());
        self.len = len.min(SIZE).saturating_sub(STEP);
        self.allowance = Some(-MARGIN);
        len > 0 && self.file.set_len(self.len).is_ok()
    }
}
