//! Detecting incomplete records, as when images are in one tar or folder and their labels in
//! another.

use xxhash_rust::xxh3::xxh3_64;

use crate::source::open::media::Media;

/// Records with further sets of kinds are counted only in the total.
const MAX_GROUPS: usize = 64;

/// The kinds of member that a record has, as bits. All images are one kind, and so is all audio.
pub(super) type Kinds = u128;

/// The bits of images and of audio.
pub(super) const MEDIA: Kinds = 0b11;

pub(super) fn kind_of(field: &[u8]) -> Kinds {
    let ending = field.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
    match Media::with_ending(ending) {
        Some(media) => 1 << media as u32,
        None => 4 << (xxh3_64(ending) % 126),
    }
}

/// How many records have each set of kinds, with an example of each.
#[derive(Default)]
pub(super) struct Census {
    groups: Vec<(Kinds, u64, String)>,
    records: u64,
}

impl Census {
    pub fn add(&mut self, kinds: Kinds, records: u64, example: impl FnOnce() -> String) {
        self.records += records;
        if let Some((_, count, _)) = self.groups.iter_mut().find(|group| group.0 == kinds) {
            *count += records;
        } else if self.groups.len() < MAX_GROUPS {
            self.groups.push((kinds, records, example()));
        }
    }

    /// Adds the census of one tar.
    pub fn merge(&mut self, other: Self, tar: impl std::fmt::Display) {
        for (kinds, records, member) in other.groups {
            self.add(kinds, records, || format!("{member} in {tar}"));
        }
    }

    /// A warning, if two large groups of records have no kind of member in common.
    pub fn warning(&self) -> Option<String> {
        let large = || self.groups.iter().filter(|(_, count, _)| count * 5 >= self.records);
        let (one, other) =
            large().find_map(|one| Some((one, large().find(|other| one.0 & other.0 == 0)?)))?;
        Some(format!(
            "Many records have no field in common, such as those of {} and {}. If they are halves \
             of one record, put them in one tar and one folder, with the same name up to the first \
             dot, as `tar --sort=name` then packs them.",
            one.2, other.2
        ))
    }
}
