//! Listing folders into their index, in the order of torchvision's `ImageFolder`.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use super::entries::{Kind, Lister};
use super::metadata::is_metadata;
use super::remote::RemoteFolder;
use super::section;
use super::survey::Survey;
use crate::source::formats::shared::sidecars::Claims;
use crate::source::formats::shared::stamps::MISSING;
use crate::source::open::media::Media;
use crate::source::open::{Files, as_path};
use crate::storage::IndexWriter;
use crate::types::Result;

type Writer = IndexWriter<{ section::COUNT }>;

/// Writes the index of `locations`, which are files and folders inside `root`, or `root` itself.
pub(super) fn walk(
    root: &Path,
    locations: &Files,
    remote: Option<&RemoteFolder>,
    sidecars: Claims,
    index: &mut Writer,
) -> Result<()> {
    let mut walk = Walk {
        lister: Lister::new(root, remote),
        sidecars,
        index,
        found: Default::default(),
        survey: Survey::default(),
    };
    remote.inspect(|remote| walk.watch(b"", remote.stamp));
    for (location, stat) in remote.map_or(locations, |remote| &remote.named).entries() {
        let relative = as_path(location.as_bytes()).strip_prefix(root).ok();
        let relative = relative.map_or(&[][..], |relative| relative.as_os_str().as_bytes());
        if walk.sidecars.covers(relative) || stat.and(walk.sidecars.owner(relative)).is_some() {
            continue;
        } else if stat.is_none() {
            walk.folder(relative)?;
        } else if is_metadata(location.file_name()) {
            walk.index.push(section::METADATA, &[relative, b"\0"].concat());
        } else if let Some(media) = Media::of(relative) {
            let class = memchr::memchr(b'/', relative).map(|slash| &relative[..slash]);
            walk.found[media as usize].enter(class);
            walk.add(media, b"", relative);
        } else {
            walk.survey.other_file(b"", relative, false);
        }
    }
    walk.index.push_json(section::SURVEY, &walk.survey);
    for (found, media) in walk.found.into_iter().zip(Media::ALL) {
        found.finish(media, walk.index);
    }
    Ok(())
}

/// The path of `name` in `folder`, which is empty for the root.
pub(super) fn joined(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.to_vec() } else { [folder, name].join(&b'/') }
}

/// One folder's entries, sorted. The files' names lie in one buffer, since they may be millions.
#[derive(Default)]
struct Listing {
    folders: Vec<Vec<u8>>,
    names: Vec<u8>,
    /// For each kind of media.
    files: [Vec<(usize, usize)>; 2],
}

impl Listing {
    /// Whether there is media called `stem`, with or without an ending.
    fn has_media(&self, stem: &[u8]) -> bool {
        let name = |&(start, end): &(usize, usize)| &self.names[start..end];
        self.files.iter().any(|files| {
            let from = files.partition_point(|file| name(file).iter().lt(stem.iter().chain(b".")));
            let next = files.get(from).and_then(|file| name(file).strip_prefix(stem));
            next.is_some_and(|rest| rest.starts_with(b"."))
                || from.checked_sub(1).is_some_and(|before| name(&files[before]) == stem)
        })
    }
}

/// The files of one kind of media, so far.
#[derive(Default)]
struct Found {
    records: u64,
    paths: Xxh3,
    /// Each class, numbered as it was met.
    classes: BTreeMap<Vec<u8>, usize>,
    /// The first record and the class of each run.
    runs: Vec<(u64, Option<usize>)>,
    /// The class of the next record.
    class: Option<usize>,
    loose: usize,
}

impl Found {
    fn enter(&mut self, class: Option<&[u8]>) {
        let next = self.classes.len();
        self.class = class.map(|class| *self.classes.entry(class.to_vec()).or_insert(next));
    }

    fn finish(self, media: Media, index: &mut Writer) {
        let is_labelled = self.runs.iter().all(|(_, class)| class.is_some());
        if is_labelled {
            let mut labels = vec![0; self.classes.len()];
            for ((name, &class), label) in self.classes.iter().zip(0..) {
                index.push(section::of(media, section::CLASSES), &[name, &b"\0"[..]].concat());
                labels[class] = label;
            }
            for &(first, class) in &self.runs {
                let run = [first, labels[class.expect("every run is labelled")]];
                index.push(section::of(media, section::RUNS), bytemuck::bytes_of(&run));
            }
        }
        let summary =
            [self.paths.digest(), self.loose as u64, (!is_labelled && self.runs.len() > 1).into()];
        index.push(section::of(media, section::SUMMARY), bytemuck::bytes_of(&summary));
    }
}

struct Walk<'w> {
    lister: Lister<'w>,
    sidecars: Claims,
    index: &'w mut Writer,
    found: [Found; 2],
    survey: Survey,
}

impl Walk<'_> {
    /// Adds a folder that was named. If its subfolders hold nothing, its own files are the records.
    fn folder(&mut self, relative: &[u8]) -> Result<()> {
        let top = self.list(relative, std::iter::empty())?;
        let before = self.found.each_ref().map(|found| (found.records, found.classes.len()));
        for (number, class) in top.folders.iter().enumerate() {
            let earlier = self.found.each_ref().map(|found| (found.records, found.classes.len()));
            self.found.iter_mut().for_each(|found| found.enter(Some(class)));
            // A folder sorts after its parent, so the smallest queued path is the next overall.
            let mut waiting = BTreeSet::from([joined(relative, class)]);
            while let Some(folder) = waiting.pop_first() {
                let classes = top.folders[number + 1..].iter().map(|class| joined(relative, class));
                let listing = self.list(&folder, waiting.iter().cloned().chain(classes))?;
                Media::ALL.into_iter().for_each(|media| self.add_all(media, &folder, &listing));
                waiting.extend(listing.folders.iter().map(|name| joined(&folder, name)));
            }
            if self.sidecars.leads_to_folder(&joined(relative, class)) {
                for (found, (records, classes)) in self.found.iter_mut().zip(earlier) {
                    found.classes.retain(|_, class| *class < classes || found.records > records);
                }
            }
        }
        for (media, (records, classes)) in Media::ALL.into_iter().zip(before) {
            let found = &mut self.found[media as usize];
            if found.records > records {
                found.loose += top.files[media as usize].len();
                continue;
            }
            if !top.folders.is_empty() {
                found.classes.retain(|_, class| *class < classes);
            }
            found
                .enter(relative.split(|&byte| byte == b'/').next().filter(|name| !name.is_empty()));
            self.add_all(media, relative, &top);
        }
        Ok(())
    }

    fn list(&mut self, relative: &[u8], coming: impl Iterator<Item = Vec<u8>>) -> Result<Listing> {
        let entries = self.lister.read(relative, coming)?;
        self.watch(relative, entries.stamp);

        // The names of the files that are not media, and the paths of those that are named as
        // sidecars, each followed by a NUL.
        let (mut listing, mut others, mut claimed) = (Listing::default(), Vec::new(), Vec::new());
        for (name, kind) in entries.iter() {
            // A broken link stays a link, and if it names an image, reading it gives an error.
            let media = Media::of(name).filter(|_| matches!(kind, Kind::File | Kind::Link));
            let path = || joined(relative, name);
            if kind == Kind::Folder {
                if !self.sidecars.covers(&path()) {
                    listing.folders.push(name.to_vec());
                }
            } else if self.sidecars.has_files()
                && !is_metadata(name)
                && self.sidecars.owner(&path()).is_some()
            {
                claimed.extend(path().iter().chain(&[0]));
            } else if let Some(media) = media {
                let start = listing.names.len();
                listing.files[media as usize].push((start, start + name.len()));
                listing.names.extend_from_slice(name);
            } else if is_metadata(name) {
                self.index.push(section::METADATA, &[&joined(relative, name), &b"\0"[..]].concat());
            } else if kind == Kind::Link {
                self.watch(&joined(relative, name), MISSING);
            } else if kind == Kind::File {
                others.extend(name.iter().chain(&[0]));
            }
        }
        listing.folders.sort_unstable();
        for files in &mut listing.files {
            files.sort_unstable_by_key(|&(start, end)| &listing.names[start..end]);
        }
        for path in super::names(&claimed) {
            // A sidecar in another folder than its record's is taken on trust.
            let (own, owner) = (joined(relative, b""), self.sidecars.owner(path));
            let stem = owner.and_then(|owner| owner.strip_prefix(&own[..]));
            if stem.is_some_and(|stem| !listing.has_media(stem)) {
                self.survey.stray(relative, &path[own.len()..]);
            }
        }
        for name in super::names(&others) {
            let stem = &name[..memchr::memrchr(b'.', name).unwrap_or(name.len())];
            self.survey.other_file(relative, name, listing.has_media(stem));
        }
        for &(start, end) in &listing.files[Media::Image as usize] {
            self.survey.image(relative, &listing.names[start..end], |stem| listing.has_media(stem));
        }
        Ok(listing)
    }

    /// Makes the index stale once `relative` has another stamp.
    fn watch(&mut self, relative: &[u8], stamp: u64) {
        self.index.push(section::FOLDERS, &[relative, b"\0"].concat());
        self.index.push_word(section::STAMPS, stamp);
    }

    fn add_all(&mut self, media: Media, folder: &[u8], listing: &Listing) {
        for &(start, end) in &listing.files[media as usize] {
            self.add(media, folder, &listing.names[start..end]);
        }
    }

    fn add(&mut self, media: Media, folder: &[u8], name: &[u8]) {
        let (found, paths) = (&mut self.found[media as usize], section::of(media, section::PATHS));
        if found.runs.last().is_none_or(|&(_, class)| class != found.class) {
            found.runs.push((found.records, found.class));
        }
        found.records += 1;
        let named_folder = || &name[..memchr::memrchr(b'/', name).unwrap_or(0)];
        self.survey.record_in(if folder.is_empty() { named_folder() } else { folder });
        self.index.push_word(section::of(media, section::PATH_STARTS), self.index.size(paths));
        for part in [folder, if folder.is_empty() { b"" } else { b"/" }, name, b"\0"] {
            self.index.push(paths, part);
            found.paths.update(part);
        }
    }
}
