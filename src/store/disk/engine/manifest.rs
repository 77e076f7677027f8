//! lsm-tree's lists of tables, and the file `current`, which names the one in force.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use xxhash_rust::xxh3::xxh3_128;

use crate::{
    protocol::Error,
    store::disk::{
        failure::io_error,
        files::{private_file, sync_dir},
    },
};

const CURRENT: &str = "current";
/// Stands for the kind of checksum.
const XXH3: u8 = 0;

/// With a damaged manifest, lsm-tree would leave tables out, and then delete them as unused.
pub(super) fn is_sound(dir: &Path) -> io::Result<bool> {
    let current = fs::read(dir.join(CURRENT))?;
    let Some(number) = current.first_chunk() else { return Ok(false) };
    Ok(current == pointer_to(dir, u64::from_le_bytes(*number))?)
}

/// Makes `current` name this manifest, in one durable step. No job may be writing tables meanwhile.
pub(super) fn put_in_force(dir: &Path, number: u64) -> Result<(), Error> {
    let (current, draft) = (dir.join(CURRENT), dir.join("current.new"));
    let replace = || {
        let pointer = pointer_to(dir, number)?;
        if fs::read(&current)? != pointer {
            let mut file = private_file().create(true).truncate(true).open(&draft)?;
            file.write_all(&pointer)?;
            file.sync_all()?;
            fs::rename(&draft, &current)?;
        }
        Ok(())
    };
    replace().map_err(io_error)?;
    sync_dir(dir)
}

/// What `current` holds while this manifest is in force.
fn pointer_to(dir: &Path, number: u64) -> io::Result<Vec<u8>> {
    let checksum = xxh3_128(&fs::read(dir.join(format!("v{number}")))?);
    Ok([&number.to_le_bytes()[..], &checksum.to_le_bytes(), &[XXH3]].concat())
}
