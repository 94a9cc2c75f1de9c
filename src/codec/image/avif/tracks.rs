//! The first frame of an image sequence, and its alpha.

use super::properties::Properties;
use super::{CodedImage, Contents, Tile, damaged};
use crate::codec::bytes::slice_at;
use crate::codec::iso_boxes::{Fields, children, find};
use crate::sys::Scratch;
use crate::types::Result;

/// The fields of a visual sample entry, which come before its boxes, and where its size is.
const ENTRY_FIELDS: usize = 78;
const ENTRY_SIZE_AT: usize = 24;

struct Track<'a> {
    id: u64,
    first_frame: Tile<'a>,
    /// The track that this one is auxiliary to, such as its alpha.
    auxiliary_of: Option<u64>,
    premultiplied_by: Option<u64>,
}

pub(super) fn read<'a>(
    file: &'a [u8],
    movie: &'a [u8],
    scratch: &'a Scratch,
) -> Result<Contents<'a>> {
    let tracks = children(movie).filter(|(kind, _)| kind == b"trak");
    let mut tracks = tracks.filter_map(|(_, track)| Track::parse(file, track));
    let main = tracks.clone().find(|track| track.auxiliary_of.is_none());
    let main = main.ok_or_else(|| damaged("its first frame is missing"))?;
    let alpha = tracks.find(|track| {
        track.auxiliary_of == Some(main.id) && track.first_frame.properties.is_alpha != Some(false)
    });
    let coded = |Track { first_frame, .. }: &Track<'a>| -> Result<CodedImage<'a>> {
        let tiles = scratch.copy(&[*first_frame])?;
        Ok(CodedImage { tiles, columns: 1, properties: first_frame.properties })
    };
    Ok(Contents {
        colours: coded(&main)?,
        alpha: alpha.as_ref().map(coded).transpose()?,
        premultiplied: alpha.is_some_and(|alpha| main.premultiplied_by == Some(alpha.id)),
    })
}

impl<'a> Track<'a> {
    /// `None` unless it is an AV1 track with a frame.
    fn parse(file: &'a [u8], track: &'a [u8]) -> Option<Self> {
        let mut header = Fields(find(track, b"tkhd")?);
        let (version, _) = header.version()?;
        let (_times, id) = (header.bytes(if version == 0 { 8 } else { 16 })?, header.number(4)?);
        let reference = |kind| Fields(find(find(track, b"tref")?, kind)?).number(4);

        let table = find(find(find(track, b"mdia")?, b"minf")?, b"stbl")?;
        let entry = find(find(table, b"stsd")?.get(8..)?, b"av01")?;
        let (mut properties, mut size) =
            (Properties::default(), Fields(entry.get(ENTRY_SIZE_AT..)?));
        properties.size = (size.number(2)? as u32, size.number(2)? as u32);
        children(entry.get(ENTRY_FIELDS..)?)
            .try_for_each(|(kind, body)| properties.add(kind, body))?;

        let offset = match find(table, b"stco") {
            Some(offsets) => Fields(offsets.get(8..)?).number(4)?,
            None => Fields(find(table, b"co64")?.get(8..)?).number(8)?,
        };
        let mut sizes = Fields(find(table, b"stsz")?.get(4..)?);
        let (shared_len, _count) = (sizes.number(4)?, sizes.number(4)?);
        let len = if shared_len == 0 { sizes.number(4)? } else { shared_len };
        Some(Self {
            id,
            first_frame: Tile { data: slice_at(file, offset, len)?, properties },
            auxiliary_of: reference(b"auxl"),
            premultiplied_by: reference(b"prem"),
        })
    }
}
