//! The bytes of a stream's file: blocks, each followed by its checksum.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    ops::Range,
};

use bytes::Bytes;
use crc32fast::Hasher;

use crate::store::disk::record::FileRef;

const BLOCK: usize = 64 << 10;
const CHECKSUM_LEN: usize = 4;

/// It covers the block's place too, so that no block passes for another.
fn checksum(id: u128, index: u64, block: &[u8]) -> [u8; CHECKSUM_LEN] {
    let mut checksum = Hasher::new();
    checksum.update(&id.to_be_bytes());
    checksum.update(&index.to_be_bytes());
    checksum.update(block);
    checksum.finalize().to_be_bytes()
}

pub(super) struct BlockWriter {
    id: u128,
    block: Vec<u8>,
    /// How many bytes of the payload are in the file.
    written: u64,
}

impl BlockWriter {
    pub(super) fn new(id: u128) -> Self {
        Self { id, block: Vec::new(), written: 0 }
    }

    pub(super) fn write(&mut self, file: &mut File, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(BLOCK - self.block.len()));
            self.block.extend_from_slice(part);
            if self.block.len() == BLOCK {
                self.end_block(file)?;
            }
        }
        Ok(())
    }

    /// Makes the file durable, and gives the length of its payload.
    pub(super) fn finish(mut self, file: &mut File) -> io::Result<u64> {
        if !self.block.is_empty() {
            self.end_block(file)?;
        }
        file.sync_data().map(|()| self.written)
    }

    fn end_block(&mut self, file: &mut File) -> io::Result<()> {
        let checksum = checksum(self.id, self.written / BLOCK as u64, &self.block);
        self.written += self.block.len() as u64;
        self.block.extend(checksum);
        file.write_all(&self.block)?;
        self.block.clear();
        Ok(())
    }
}

/// Reads a range of a file's payload, and checks what it reads.
pub(super) struct BlockReader {
    file_ref: FileRef,
    /// What is still to be read.
    range: Range<u64>,
    /// The checksum so far of a file from format 1, and how many bytes it covers.
    whole: (Hasher, u64),
}

impl BlockReader {
    /// What a download reads at a time.
    pub(super) const CHUNK: u64 = 8 * BLOCK as u64;

    pub(super) fn new(file_ref: FileRef, range: Range<u64>) -> Self {
        Self { file_ref, range, whole: (Hasher::new(), 0) }
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.range.is_empty()
    }

    /// Reads on, from blocks of at most `max` bytes in all. That is a whole number of blocks.
    pub(super) fn read(&mut self, file: &mut File, max: u64) -> io::Result<Bytes> {
        let (start, first) = (self.range.start, self.range.start / BLOCK as u64);
        let aligned = first * BLOCK as u64;
        let end = aligned.saturating_add(max).min(self.range.end);
        self.range.start = end;
        if let Some(expected) = self.file_ref.whole_checksum {
            return self.read_unblocked(file, start..end, expected);
        }
        let len = end.next_multiple_of(BLOCK as u64).min(self.file_ref.size) - aligned;
        let blocks = read_blocks(file, self.file_ref.id, first, len as usize)?;
        Ok(blocks.slice((start - aligned) as usize..(end - aligned) as usize))
    }

    /// A file from format 1 has one checksum, so the last part of any range waits for all the file.
    fn read_unblocked(&mut self, file: &mut File, part: Range<u64>, sum: u32) -> io::Result<Bytes> {
        self.hash_up_to(file, part.start)?;
        let bytes = read_at(file, part.start, (part.end - part.start) as usize)?;
        self.whole.0.update(&bytes);
        self.whole.1 = part.end;
        if self.is_at_end() {
            self.hash_up_to(file, self.file_ref.size)?;
            if self.whole.0.clone().finalize() != sum {
                return Err(damaged());
            }
        }
        Ok(bytes.into())
    }

    fn hash_up_to(&mut self, file: &mut File, end: u64) -> io::Result<()> {
        let (checksum, hashed) = &mut self.whole;
        while *hashed < end {
            let len = Self::CHUNK.min(end - *hashed);
            checksum.update(&read_at(file, *hashed, len as usize)?);
            *hashed += len;
        }
        Ok(())
    }
}

/// Reads `len` bytes of the payload from the block `first` on. They end with a block.
fn read_blocks(file: &mut File, id: u128, first: u64, len: usize) -> io::Result<Bytes> {
    const STRIDE: usize = BLOCK + CHECKSUM_LEN;
    let count = len.div_ceil(BLOCK);
    let mut bytes = read_at(file, first * STRIDE as u64, len + count * CHECKSUM_LEN)?;
    for n in 0..count {
        let block = n * STRIDE..n * STRIDE + BLOCK.min(len - n * BLOCK);
        if !bytes[block.end..].starts_with(&checksum(id, first + n as u64, &bytes[block.clone()])) {
            return Err(damaged());
        }
        bytes.copy_within(block, n * BLOCK);
    }
    bytes.truncate(len);
    Ok(bytes.into())
}

fn read_at(file: &mut File, start: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len);
    file.seek(SeekFrom::Start(start))?;
    file.take(len as u64).read_to_end(&mut bytes)?;
    if bytes.len() == len { Ok(bytes) } else { Err(damaged()) }
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "a stream's file fails its checksum")
}
