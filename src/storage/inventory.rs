//! What the cache folder holds, and the removal of it. Only flatbatch's own files count.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use super::ledger::{Ledger, own_name};
use super::{Cache, checkpoints, index_file, values};
use crate::types::{Error, Result};

/// Each subfolder, with what its files begin with. Shards are known by their names.
const KINDS: [(&str, Option<u64>); 4] = [
    ("index", Some(index_file::MAGIC)),
    ("checkpoints", Some(checkpoints::MAGIC)),
    ("values", Some(values::MAGIC)),
    ("shards", None),
];

/// The files of one kind.
pub(crate) struct Holding {
    pub kind: &'static str,
    pub files: u64,
    pub bytes: u64,
}

impl Cache {
    pub(crate) fn holdings(&self) -> Result<Vec<Holding>> {
        let holding = |(kind, magic)| {
            let mut holding = Holding { kind, files: 0, bytes: 0 };
            each_own(&self.folder(kind), magic, &mut |_, bytes| {
                (holding.files, holding.bytes) = (holding.files + 1, holding.bytes + bytes);
                Ok(())
            })?;
            Ok(holding)
        };
        KINDS.into_iter().map(holding).collect()
    }

    /// Removes all but the shards that are in use. A process that has any other file open keeps
    /// what it has.
    pub(crate) fn clear(&self) -> Result<()> {
        for (kind, magic) in KINDS {
            let folder = self.folder(kind);
            if magic.is_some() {
                each_own(&folder, magic, &mut |path, _| {
                    let lock = path.with_extension("lock");
                    if File::open(&lock).is_ok_and(|file| file.try_lock().is_ok()) {
                        fs::remove_file(lock).ok();
                    }
                    fs::remove_file(path)
                })?;
            } else if folder.join("ledger").exists() {
                let cleared = Ledger::new(folder.clone(), None).clear();
                cleared.map_err(|why| Error::io(folder.display(), &why))?;
            }
        }
        Ok(())
    }
}

/// Calls `visit` with the path and the size of each file in `folder` that flatbatch made.
fn each_own(
    folder: &Path,
    magic: Option<u64>,
    visit: &mut dyn FnMut(&Path, u64) -> io::Result<()>,
) -> Result<()> {
    let checked = |path: &Path, outcome: io::Result<()>| match outcome {
        Err(why) if why.kind() != io::ErrorKind::NotFound => Err(Error::io(path.display(), &why)),
        _ => Ok(()),
    };
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(why) => return checked(folder, Err(why)),
    };
    for entry in entries.flatten() {
        let path = entry.path();
        let Some(file) = entry.metadata().ok().filter(|file| file.is_file()) else { continue };
        if magic.map_or_else(|| own_name(&path).is_some(), |magic| is_entry(&path, magic)) {
            checked(&path, visit(&path, file.len()))?;
        }
    }
    Ok(())
}

fn is_entry(path: &Path, magic: u64) -> bool {
    let (name, mut start) = (path.file_name().unwrap_or_default().as_encoded_bytes(), [0; 8]);
    name.len() == 16
        && name.iter().all(u8::is_ascii_hexdigit)
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == magic.to_le_bytes()
}
