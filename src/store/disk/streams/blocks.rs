//! The bytes of a stream's file: blocks, each followed by its checksum.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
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

/// Reads a file from its start, and checks what it reads.
pub(super) struct BlockReader {
    file_ref: FileRef,
    offset: u64,
    /// The checksum so far of a file from format 1.
    whole: Hasher,
}

impl BlockReader {
    /// What a download reads at a time.
    pub(super) const CHUNK: u64 = 8 * BLOCK as u64;

    pub(super) fn new(file_ref: FileRef) -> Self {
        Self { file_ref, offset: 0, whole: Hasher::new() }
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.offset == self.file_ref.size
    }

    /// Reads the next `max` bytes, a whole number of blocks, or else all that are left.
    pub(super) fn read(&mut self, file: &mut File, max: u64) -> io::Result<Bytes> {
        let (start, len) = (self.offset, max.min(self.file_ref.size - self.offset) as usize);
        self.offset += len as u64;
        let Some(expected) = self.file_ref.whole_checksum else {
            return read_blocks(file, self.file_ref.id, start / BLOCK as u64, len);
        };
        let part = read_at(file, start, len)?;
        self.whole.update(&part);
        if self.is_at_end() && self.whole.clone().finalize() != expected {
            return Err(damaged());
        }
        Ok(part.into())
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
