//! What the cache folder holds, and the removal of it. Only flatbatch's own files count.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::ledger::own_name;
use super::{checkpoints, index_file, values};
use crate::sys::PerProcess;
use crate::types::{Error, Result, lock};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Indexes, checkpoints, values and copies are evicted once they have gone unused for this long.
const LONGEST_UNUSED: Duration = DAY.saturating_mul(30);

/// The cache folder in which this process last looked for such files, and when.
type Sweep = Option<(PathBuf, Instant)>;
static LAST_SWEEP: LazyLock<PerProcess<Mutex<Sweep>>> = LazyLock::new(PerProcess::default);

/// Each subfolder, with what its files begin with. Shards are known by their names.
const KINDS: [(&str, Option<u64>); 5] = [
    ("index", Some(index_file::MAGIC)),
    ("checkpoints", Some(checkpoints::MAGIC)),
    ("values", Some(values::MAGIC)),
    ("copies", Some(u64::from_le_bytes(*b"ARROW1\0\0"))),
    ("shards", None),
];

/// The files of one kind.
#[cfg(feature = "cli")]
pub(crate) struct Holding {
    pub kind: &'static str,
    pub files: u64,
    pub bytes: u64,
}

/// Notes that an index, or a file of checkpoints or values, is in use. Many mounts keep no time of
/// access, so this moves its modification time.
pub(super) fn mark_used(file: &File) {
    if file.metadata().is_ok_and(|found| is_older(found.modified(), DAY)) {
        file.set_modified(SystemTime::now()).ok();
    }
}

fn is_older(time: io::Result<SystemTime>, age: Duration) -> bool {
    time.is_ok_and(|time| time.elapsed().is_ok_and(|own| own > age))
}

/// Removes the long unused files of the cache in `root`, unless this process has looked today.
/// Shards are left to their ledger.
pub(super) fn evict_unused(root: &Path) {
    let mut last = lock(LAST_SWEEP.get());
    if last.as_ref().is_some_and(|(folder, time)| folder == root && time.elapsed() < DAY) {
        return;
    }
    *last = Some((root.to_owned(), Instant::now()));
    drop(last);
    let is_unused = |file: &Metadata| {
        [file.modified(), file.accessed()].into_iter().all(|time| is_older(time, LONGEST_UNUSED))
    };
    for (kind, magic) in KINDS.into_iter().filter(|(_, magic)| magic.is_some()) {
        // Another user's file may not be ours to remove.
        each_own(&root.join(kind), magic, is_unused, &mut |path, _| remove(path).or(Ok(()))).ok();
    }
}

/// Removes a file that is no shard, and its lock if nobody holds that.
fn remove(path: &Path) -> io::Result<()> {
    let lock = path.with_extension("lock");
    if File::open(&lock).is_ok_and(|file| file.try_lock().is_ok()) {
        fs::remove_file(lock).ok();
    }
    fs::remove_file(path)
}

#[cfg(feature = "cli")]
impl super::Cache {
    pub(crate) fn holdings(&self) -> Result<Vec<Holding>> {
        let holding = |(kind, magic)| {
            let mut holding = Holding { kind, files: 0, bytes: 0 };
            each_own(&self.folder(kind), magic, |_| true, &mut |_, bytes| {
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
                each_own(&folder, magic, |_| true, &mut |path, _| remove(path))?;
            } else if folder.join("ledger").exists() {
                let cleared = super::ledger::Ledger::new(folder.clone(), None).clear();
                cleared.map_err(|why| Error::io(folder.display(), &why))?;
            }
        }
        Ok(())
    }
}

/// Calls `visit` with the path and the size of each file in `folder` that is `wanted`, and that
/// flatbatch made.
fn each_own(
    folder: &Path,
    magic: Option<u64>,
    wanted: impl Fn(&Metadata) -> bool,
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
        let Some(file) = entry.metadata().ok().filter(|file| file.is_file() && wanted(file)) else {
            continue;
        };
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
