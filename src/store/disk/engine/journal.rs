//! The commits that are in no table yet. `docs/formats.md` describes the file.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::Path,
};

use super::batch::{self, Batch};
use crate::{
    protocol::{Cause, Error},
    store::disk::{
        failure::{io_error, required_file_error},
        files::private_file,
    },
};

const NAME: &str = "journal";
/// The checksum, the commit's number and the length of its rows.
const HEADER_LEN: usize = 20;
/// The file grows by this many zeros, since a sync that leaves its length alone costs far less.
const GROWTH: usize = 128 << 10;

pub(super) struct Journal {
    file: File,
    /// Where the next commit goes.
    end: u64,
    /// The length of the file. Only zeros follow `end`, unless it is `torn`.
    allocated: u64,
    torn: bool,
}

impl Journal {
    pub(super) fn create(dir: &Path) -> Result<(), Error> {
        let file = private_file().create_new(true).open(dir.join(NAME));
        file.and_then(|file| file.sync_all()).map_err(io_error)
    }

    /// Gives `replay` each commit after the one numbered `last`. It changes nothing.
    pub(super) fn open(
        dir: &Path,
        mut last: u64,
        mut replay: impl FnMut(Batch),
    ) -> Result<Self, Error> {
        let damaged = || Error::damaged("the journal has lost a commit");
        let mut file = private_file().open(dir.join(NAME)).map_err(required_file_error)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(io_error)?;
        let mut rest = &bytes[..];
        while let Some((number, rows)) = read_frame(rest, 1..u64::MAX) {
            if number > last {
                replay(batch::decode(rows).filter(|_| number == last + 1).ok_or_else(damaged)?);
                last = number;
            }
            rest = &rest[HEADER_LEN + rows.len()..];
        }
        // Each commit is synced before the next is written, so only the last one can be torn.
        let torn = rest.iter().any(|&byte| byte != 0);
        let is_later = |at| read_frame(&rest[at..], last + 1..last + bytes.len() as u64).is_some();
        if torn && (1..rest.len()).any(is_later) {
            return Err(damaged());
        }
        let allocated = bytes.len() as u64;
        Ok(Self { file, end: allocated - rest.len() as u64, allocated, torn })
    }

    /// How many bytes of commits it holds.
    pub(super) fn len(&self) -> u64 {
        self.end
    }

    /// The commit is durable once this returns, and absent after any error but `OutcomeUnknown`.
    pub(super) fn append(&mut self, number: u64, batch: &Batch) -> Result<(), Error> {
        self.remove_torn_end().map_err(io_error)?;
        let Err(error) = self.write(&frame(number, batch)) else { return Ok(()) };
        self.torn = true;
        match self.remove_torn_end() {
            Ok(()) => Err(io_error(error)),
            Err(_) => Err(Error::OutcomeUnknown(Cause::new(error))),
        }
    }

    /// Empties the journal. Call it once the tables hold every commit.
    pub(super) fn clear(&mut self) -> Result<(), Error> {
        (self.end, self.torn) = (0, self.allocated > 0 || self.torn);
        self.remove_torn_end().map_err(io_error)
    }

    fn write(&mut self, frame: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.end))?;
        self.file.write_all(frame)?;
        let end = self.end + frame.len() as u64;
        if end > self.allocated {
            // A full disk may have room for the commit and none for the zeros.
            self.allocated = end + self.file.write(&vec![0; GROWTH]).unwrap_or(0) as u64;
        }
        self.file.sync_data()?;
        self.end = end;
        Ok(())
    }

    fn remove_torn_end(&mut self) -> io::Result<()> {
        if self.torn {
            self.file.set_len(self.end)?;
            self.file.sync_all()?;
            (self.allocated, self.torn) = (self.end, false);
        }
        Ok(())
    }
}

fn frame(number: u64, batch: &Batch) -> Vec<u8> {
    let mut frame = vec![0; HEADER_LEN];
    batch::encode(batch, &mut frame);
    let len = (frame.len() - HEADER_LEN) as u64;
    frame[4..12].copy_from_slice(&number.to_be_bytes());
    frame[12..HEADER_LEN].copy_from_slice(&len.to_be_bytes());
    let checksum = crc32fast::hash(&frame[4..]);
    frame[..4].copy_from_slice(&checksum.to_be_bytes());
    frame
}

/// The number and the rows of the commit that `bytes` start with, if it is whole and its number is
/// in `expected`.
fn read_frame(bytes: &[u8], expected: Range<u64>) -> Option<(u64, &[u8])> {
    let (checksum, covered) = bytes.split_first_chunk()?;
    let (number, rest) = covered.split_first_chunk()?;
    let (len, rest) = rest.split_first_chunk()?;
    let number = Some(u64::from_be_bytes(*number)).filter(|number| expected.contains(number))?;
    let rows = rest.get(..usize::try_from(u64::from_be_bytes(*len)).ok()?)?;
    let covered = &covered[..HEADER_LEN - 4 + rows.len()];
    (crc32fast::hash(covered) == u32::from_be_bytes(*checksum)).then_some((number, rows))
}
