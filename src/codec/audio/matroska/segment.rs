//! Collects the frames of a Matroska file's first audio track.

use super::NAME;
use super::ebml::{self, child, children};
use crate::codec::audio::list::List;
use crate::codec::audio::{damaged, joined_files, without_audio};
use crate::codec::bytes::from_be;
use crate::sys::Scratch;
use crate::types::Result;

const EBML: u64 = 0x1a45_dfa3;
const SEGMENT: u64 = 0x1853_8067;
const TRACKS: u64 = 0x1654_ae6b;
const TRACK_NUMBER: u64 = 0xd7;
const TRACK_TYPE: u64 = 0x83;
const AUDIO_TYPE: u64 = 2;
const CLUSTER: u64 = 0x1f43_b675;
const SIMPLE_BLOCK: u64 = 0xa3;
const BLOCK_GROUP: u64 = 0xa0;
const BLOCK: u64 = 0xa1;
const DISCARD_PADDING: u64 = 0x75a2;
/// The other elements that a segment or a cluster can hold. Anything else is damage, and skipping
/// it could lose audio.
const WITHOUT_AUDIO: [u64; 12] = [
    0x114d_9b74, // SeekHead
    0x1549_a966, // Info
    0x1c53_bb6b, // Cues
    0x1941_a469, // Attachments
    0x1043_a770, // Chapters
    0x1254_c367, // Tags
    0xe7,        // Timestamp
    0x5854,      // SilentTracks
    0xa7,        // Position
    0xab,        // PrevSize
    0xec,        // Void
    0xbf,        // CRC-32
];
/// The most bytes in an element's ID and size.
const LONGEST_HEADER: usize = 12;

pub(super) struct Track<'a> {
    /// The content of its TrackEntry.
    pub entry: &'a [u8],
    pub frames: &'a [&'a [u8]],
    /// The nanoseconds to drop from the end.
    pub padding: u64,
}

pub(super) fn audio_track<'a>(file: &'a [u8], scratch: &'a Scratch) -> Result<Track<'a>> {
    let cut_short = || damaged(NAME, "its data ends too early");
    let (mut rest, mut track, mut frames) = (file, None, List::new(scratch));
    let (mut in_segment, mut is_live, mut padding) = (false, false, 0);
    let laced = &mut [&[][..]; _];
    while !rest.is_empty() {
        let (at, left) = (rest.as_ptr().addr() - file.as_ptr().addr(), rest.len());
        let invalid = || damaged(NAME, format!("its element at byte {at} is invalid"));
        // A live stream states no sizes for its clusters, and may stop anywhere.
        let Some((id, size)) = ebml::take_header(&mut rest) else {
            match left < LONGEST_HEADER {
                true if is_live => break,
                true => return Err(cut_short()),
                false => return Err(invalid()),
            }
        };
        if size.is_some_and(|size| size > rest.len()) {
            if is_live && matches!(id, SIMPLE_BLOCK | BLOCK_GROUP) && !has_cluster(rest) {
                break;
            }
            return Err(cut_short());
        }
        let content = match (id, size) {
            (EBML | SEGMENT, _) if in_segment => return Err(joined_files("WebM or Matroska")),
            (SEGMENT, _) => {
                let (segment, after) = rest.split_at(size.unwrap_or(rest.len()));
                (in_segment, rest) = (true, segment);
                if after.starts_with(&file[..4]) {
                    return Err(joined_files("WebM or Matroska"));
                }
                continue;
            }
            // A cluster's elements are read as if they were the segment's.
            (CLUSTER, _) => {
                is_live = size.is_none();
                continue;
            }
            (_, size) => size.and_then(|size| rest.split_off(..size)).ok_or_else(invalid)?,
        };
        let (block, discard) = match id {
            SIMPLE_BLOCK => (content, None),
            BLOCK_GROUP => {
                (child(content, BLOCK).ok_or_else(invalid)?, child(content, DISCARD_PADDING))
            }
            TRACKS if track.is_none() => {
                track = Some(first_audio(content)?);
                continue;
            }
            _ if matches!(id, EBML | TRACKS) || WITHOUT_AUDIO.contains(&id) => continue,
            _ => return Err(invalid()),
        };
        let (number, lacing, data) = ebml::block(block).ok_or_else(invalid)?;
        if number == track.ok_or_else(invalid)?.0 {
            let unlaced = ebml::unlace(lacing, data, laced).ok_or_else(invalid)?;
            unlaced.iter().filter(|frame| !frame.is_empty()).try_for_each(|f| frames.push(*f))?;
            padding = discard.map_or(0, ebml::signed).max(0) as u64;
        }
    }
    let (_, entry) = track.filter(|_| !frames.items().is_empty()).ok_or_else(cut_short)?;
    Ok(Track { entry, frames: frames.finish(), padding })
}

fn has_cluster(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, &(CLUSTER as u32).to_be_bytes()).is_some()
}

/// The number and the entry of the first audio track.
fn first_audio(tracks: &[u8]) -> Result<(u64, &[u8])> {
    let number = |entry, id| child(entry, id).map(from_be);
    children(tracks)
        .filter(|&(_, entry)| number(entry, TRACK_TYPE) == Some(AUDIO_TYPE))
        .find_map(|(_, entry)| Some((number(entry, TRACK_NUMBER)?, entry)))
        .ok_or_else(|| without_audio("WebM or Matroska"))
}
