//! The two parts of its files that lsm-tree uses without checking them.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use super::manifest;
use crate::{protocol::Error, store::disk::failure::required_file_error};

/// A table has about ten sections.
const MAX_SECTIONS: u32 = 255;

pub(super) fn check_files(dir: &Path) -> Result<(), Error> {
    if !manifest::is_sound(dir).map_err(required_file_error)? {
        return Err(Error::damaged("the list of tables fails its checksum"));
    }
    for table in fs::read_dir(dir.join("tables")).map_err(required_file_error)? {
        // A file that cannot be read this far is half written, or lsm-tree refuses it.
        let sections = table.and_then(|table| count_sections(&table.path()));
        if sections.is_ok_and(|sections| sections > MAX_SECTIONS) {
            return Err(Error::damaged("a table's list of sections makes no sense"));
        }
    }
    Ok(())
}

/// lsm-tree allocates for this count before it looks at the checksum, which can abort the process.
fn count_sections(table: &Path) -> io::Result<u32> {
    let mut file = File::open(table)?;
    file.seek(SeekFrom::End(-16))?;
    let start = u64::from_le_bytes(read(&mut file)?);
    file.seek(SeekFrom::Start(start))?;
    let is_list = read(&mut file)? == *b"TOC!";
    Ok(if is_list { u32::from_le_bytes(read(&mut file)?) } else { 0 })
}

fn read<const N: usize>(file: &mut File) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
