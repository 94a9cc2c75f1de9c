//! Listing a folder into its index, in the order of torchvision's `ImageFolder`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{io, thread};

use xxhash_rust::xxh3::Xxh3;

use super::section;
use crate::storage::{IndexWriter, Progress, is_litter};
use crate::types::{Error, Result, keyed};

/// The last few cannot be decoded. They are listed so that they are refused, not lost in silence.
pub(super) const EXTENSIONS: [&str; 20] = [
    "jpg", "jpeg", "png", "webp", "bmp", "gif", "tif", "tiff", "ppm", "pgm", "pbm", "pnm", "jpe",
    "jfif", "mpo", "avif", "heic", "heif", "jxl", "jp2",
];

/// The stamp of a link that leads nowhere, such as to a folder on a disk that is not mounted.
pub(super) const MISSING: u64 = 0;

type Writer = IndexWriter<{ section::COUNT }>;

/// Writes the index of `root`.
pub(super) fn walk(root: &Path, index: &mut Writer) -> Result<()> {
    let mut walk =
        Walk { root, index, paths: Xxh3::new(), records: 0, progress: Progress::files(None) };
    let top = walk.list(b"")?;
    let mut classes = Vec::with_capacity(top.folders.len());
    for class in &top.folders {
        classes.push((class, walk.records));
        // A folder sorts after its parent, so the least of those that wait is the next overall.
        let mut waiting = BinaryHeap::from([Reverse(class.clone())]);
        while let Some(Reverse(folder)) = waiting.pop() {
            let listing = walk.list(&folder)?;
            walk.add(&folder, &listing);
            waiting.extend(
                listing.folders.iter().map(|name| Reverse([&folder[..], name].join(&b'/'))),
            );
        }
    }
    let loose = if walk.records == 0 {
        classes.clear();
        walk.add(b"", &top);
        0
    } else {
        top.images.len()
    };
    let fingerprint = walk.paths.digest();
    for (class, start) in classes {
        index.push(section::CLASSES, &[class, &b"\0"[..]].concat());
        index.push_word(section::CLASS_STARTS, start);
    }
    index.push_word(section::SUMMARY, fingerprint);
    index.push_word(section::SUMMARY, loose as u64);
    Ok(())
}

/// A number that changes when a folder gains, loses or renames an entry.
pub(super) fn stamp(folder: &Path) -> u64 {
    fs::metadata(folder).as_ref().map_or(MISSING, stamp_of)
}

fn stamp_of(folder: &Metadata) -> u64 {
    let times = [folder.mtime(), folder.mtime_nsec(), folder.ctime(), folder.ctime_nsec()];
    times.into_iter().fold(folder.size(), |stamp, time| keyed(stamp, time as u64))
}

/// Waits until the clock of the file system has moved on from a folder's last change. Until then,
/// one more change would leave its stamp as it is.
fn let_settle(folder: &Metadata) {
    let tick = Duration::from_millis(if folder.ctime_nsec() == 0 { 2000 } else { 20 });
    let changed =
        UNIX_EPOCH + Duration::new(folder.ctime().max(0) as u64, folder.ctime_nsec() as u32);
    if let Ok(age) = SystemTime::now().duration_since(changed) {
        thread::sleep(tick.saturating_sub(age));
    }
}

/// One folder's entries, sorted. The images' names lie in one buffer, since they may be millions.
#[derive(Default)]
struct Listing {
    folders: Vec<Vec<u8>>,
    names: Vec<u8>,
    images: Vec<(usize, usize)>,
}

struct Walk<'w> {
    root: &'w Path,
    index: &'w mut Writer,
    paths: Xxh3,
    records: u64,
    progress: Progress,
}

impl Walk<'_> {
    fn list(&mut self, relative: &[u8]) -> Result<Listing> {
        let folder = self.root.join(OsStr::from_bytes(relative));
        let failed = |why: io::Error| Error::io(format!("cannot list {}", folder.display()), &why);
        let metadata = fs::metadata(&folder).map_err(failed)?;
        let_settle(&metadata);
        self.watch(relative, stamp_of(&metadata));

        let mut listing = Listing::default();
        for entry in fs::read_dir(&folder).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            self.progress.advance(1)?;
            let (name, mut kind) = (entry.file_name(), entry.file_type().map_err(failed)?);
            let name = name.as_bytes();
            if is_litter(name) {
                continue;
            }
            // A broken link stays a link, and if it names an image, reading it gives an error.
            if let Some(target) =
                kind.is_symlink().then(|| fs::metadata(entry.path()).ok()).flatten()
            {
                refuse_loop(&entry.path(), &target)?;
                kind = target.file_type();
            }
            if kind.is_dir() {
                listing.folders.push(name.to_vec());
            } else if (kind.is_file() || kind.is_symlink()) && is_image(name) {
                listing.images.push((listing.names.len(), listing.names.len() + name.len()));
                listing.names.extend_from_slice(name);
            } else if kind.is_symlink() {
                let link = Path::new(OsStr::from_bytes(relative)).join(entry.file_name());
                self.watch(link.as_os_str().as_bytes(), MISSING);
            }
        }
        listing.folders.sort_unstable();
        listing.images.sort_unstable_by_key(|&(start, end)| &listing.names[start..end]);
        Ok(listing)
    }

    /// Makes the index stale once `relative` has another stamp.
    fn watch(&mut self, relative: &[u8], stamp: u64) {
        self.index.push(section::FOLDERS, &[relative, b"\0"].concat());
        self.index.push_word(section::STAMPS, stamp);
    }

    fn add(&mut self, folder: &[u8], listing: &Listing) {
        let separator: &[u8] = if folder.is_empty() { b"" } else { b"/" };
        for &(start, end) in &listing.images {
            self.index.push_word(section::PATH_STARTS, self.index.size(section::PATHS));
            for part in [folder, separator, &listing.names[start..end], b"\0"] {
                self.index.push(section::PATHS, part);
                self.paths.update(part);
            }
        }
        self.records += listing.images.len() as u64;
    }
}

pub fn is_image(name: &[u8]) -> bool {
    let extension = Path::new(OsStr::from_bytes(name)).extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

fn refuse_loop(link: &Path, target: &Metadata) -> Result<()> {
    let same = |other: Metadata| (other.dev(), other.ino()) == (target.dev(), target.ino());
    if target.is_dir() && link.ancestors().skip(1).flat_map(fs::metadata).any(same) {
        let cause = format!("the link {} leads back to a folder that holds it", link.display());
        return Err(Error::data(cause).remedy("Remove the link."));
    }
    Ok(())
}
