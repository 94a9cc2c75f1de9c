//! The primary image of a `meta` box, and its alpha (ISO/IEC 23008-12).

use super::super::unsupported;
use super::properties::Properties;
use super::{CodedImage, Contents, Tile, damaged};
use crate::codec::bytes::{from_be, slice_at};
use crate::codec::iso_boxes::{Fields, Kind, children, find};
use crate::sys::Scratch;
use crate::types::{Error, Result};

#[derive(Clone, Copy, Default)]
struct Item<'a> {
    id: u64,
    kind: Kind,
    properties: Properties,
    location: Option<Location<'a>>,
    /// The item that this one is an auxiliary image of, such as its alpha.
    auxiliary_of: Option<u64>,
    /// The item that its colours have been multiplied by.
    premultiplied_by: Option<u64>,
    /// The ids of the images that it is made of, and the bytes in each id.
    inputs: Option<(&'a [u8], usize)>,
}

/// Where an item's data lies.
#[derive(Clone, Copy)]
struct Location<'a> {
    /// The file, or the `idat` box.
    within: &'a [u8],
    base: u64,
    /// Each extent is an index, an offset and a length. `sizes` has the bytes in each of the three.
    extents: &'a [u8],
    sizes: [usize; 3],
}

/// A file's items, sorted by id.
struct Items<'a>(&'a mut [Item<'a>]);

fn malformed() -> Error {
    damaged("its list of images is malformed")
}

pub(super) fn read<'a>(
    file: &'a [u8],
    meta: &'a [u8],
    scratch: &'a Scratch,
) -> Result<Contents<'a>> {
    let meta = meta.get(4..).ok_or_else(malformed)?;
    let mut items = Items::list(meta, scratch)?;
    items.add_locations(file, meta).ok_or_else(malformed)?;
    items.add_references(meta).ok_or_else(malformed)?;
    let groups = find(meta, b"iprp").ok_or_else(malformed)?;
    let boxes = children(find(groups, b"ipco").ok_or_else(malformed)?);
    let properties = scratch.filled(boxes.clone().count(), ([0; 4], &[][..]))?;
    properties.iter_mut().zip(boxes).for_each(|(slot, property)| *slot = property);
    for (_, associations) in children(groups).filter(|(kind, _)| kind == b"ipma") {
        items.add_properties(associations, properties).ok_or_else(malformed)?;
    }

    let primary = find(meta, b"pitm").map(Fields).and_then(|mut fields| {
        let (version, _) = fields.version()?;
        items.get(fields.number(if version == 0 { 2 } else { 4 })?)
    });
    let primary = primary.ok_or_else(malformed)?;
    let mut budget = file.len();
    let colours = items.coded(primary, &mut budget, scratch)?;
    let alpha = items.alpha_of(primary.id);
    let premultiplied = alpha.is_some_and(|alpha| primary.premultiplied_by == Some(alpha.id));
    if alpha.is_none() && primary.inputs().take(1).any(|tile| items.alpha_of(tile).is_some()) {
        return Err(unsupported("an AVIF grid with an alpha image for each tile"));
    }
    let alpha = alpha.map(|alpha| items.coded(alpha, &mut budget, scratch)).transpose()?;
    Ok(Contents { colours, alpha, premultiplied })
}

impl<'a> Items<'a> {
    fn list(meta: &'a [u8], scratch: &'a Scratch) -> Result<Self> {
        let entries = find(meta, b"iinf")
            .and_then(|list| list.get(if *list.first()? == 0 { 6 } else { 8 }..));
        let items = children(entries.ok_or_else(malformed)?).filter_map(|(_, entry)| {
            let mut fields = Fields(entry);
            let (version, _) = fields.version()?;
            let id = fields.number(if version < 3 { 2 } else { 4 })?;
            let _protection = fields.number(2)?;
            Some(Item { id, kind: fields.kind()?, ..Item::default() })
        });
        let list =
            scratch.filled(items.clone().count(), items.clone().next().ok_or_else(malformed)?)?;
        list.iter_mut().zip(items).for_each(|(slot, item)| *slot = item);
        list.sort_unstable_by_key(|item| item.id);
        Ok(Self(list))
    }

    fn get(&self, id: u64) -> Option<&Item<'a>> {
        self.0.get(self.0.binary_search_by_key(&id, |item| item.id).ok()?)
    }

    fn get_mut(&mut self, id: u64) -> Option<&mut Item<'a>> {
        self.0.get_mut(self.0.binary_search_by_key(&id, |item| item.id).ok()?)
    }

    fn alpha_of(&self, id: u64) -> Option<&Item<'a>> {
        let mut auxiliaries = self.0.iter().filter(|item| item.auxiliary_of == Some(id));
        auxiliaries.find(|item| item.properties.is_alpha == Some(true))
    }

    fn add_locations(&mut self, file: &'a [u8], meta: &'a [u8]) -> Option<()> {
        let (mut fields, inline) = (Fields(find(meta, b"iloc")?), find(meta, b"idat"));
        let ((version, _), sizes) = (fields.version()?, fields.number(2)? as usize);
        let [offset, length, base, index] = [12, 8, 4, 0].map(|shift| sizes >> shift & 15);
        let sizes = [if version == 0 { 0 } else { index }, offset, length];
        let id_size = if version < 2 { 2 } else { 4 };
        for _ in 0..fields.number(id_size)? {
            let id = fields.number(id_size)?;
            let method = if version == 0 { 0 } else { fields.number(2)? & 15 };
            let (_other_file, base) = (fields.number(2)?, fields.number(base)?);
            let count = fields.number(2)? as usize;
            let extents = fields.bytes(count * sizes.iter().sum::<usize>())?;
            let within = [Some(file), inline].get(method as usize).copied().flatten();
            if let Some(item) = self.get_mut(id) {
                item.location = within.map(|within| Location { within, base, extents, sizes });
            }
        }
        Some(())
    }

    fn add_references(&mut self, meta: &'a [u8]) -> Option<()> {
        let Some(mut list) = find(meta, b"iref").map(Fields) else { return Some(()) };
        let id_size = if list.version()?.0 == 0 { 2 } else { 4 };
        for (kind, reference) in children(list.0) {
            let mut fields = Fields(reference);
            let (from, count) = (fields.number(id_size)?, fields.number(2)? as usize);
            let to = fields.bytes(count * id_size)?;
            match (&kind, self.get_mut(from)) {
                (b"auxl", Some(item)) => item.auxiliary_of = Fields(to).number(id_size),
                (b"prem", Some(item)) => item.premultiplied_by = Fields(to).number(id_size),
                (b"dimg", Some(item)) => item.inputs = Some((to, id_size)),
                _ => {}
            }
        }
        Some(())
    }

    fn add_properties(&mut self, associations: &[u8], properties: &[(Kind, &[u8])]) -> Option<()> {
        let mut fields = Fields(associations);
        let (version, flags) = fields.version()?;
        // The top bit of an index marks an essential property, and index 0 stands for none.
        let (index_size, mask) = if flags & 1 == 0 { (1, 0x7f) } else { (2, 0x7fff) };
        for _ in 0..fields.number(4)? {
            let mut item = self.get_mut(fields.number(if version == 0 { 2 } else { 4 })?);
            for _ in 0..fields.number(1)? {
                let index = (fields.number(index_size)? as usize & mask).checked_sub(1);
                if let Some((item, index)) = item.as_mut().zip(index) {
                    let &(kind, body) = properties.get(index)?;
                    item.properties.add(kind, body)?;
                }
            }
        }
        Some(())
    }

    fn coded(
        &self,
        item: &Item<'a>,
        budget: &mut usize,
        scratch: &'a Scratch,
    ) -> Result<CodedImage<'a>> {
        let mut properties = item.properties;
        if item.kind != *b"grid" {
            let tiles = scratch.copy(&[item.tile(budget, scratch)?])?;
            return Ok(CodedImage { tiles, columns: 1, properties });
        }
        let (rows, columns, size) = grid(item.data(budget, scratch)?).ok_or_else(malformed)?;
        if item.inputs().count() != rows * columns {
            return Err(damaged("its grid has the wrong number of tiles"));
        }
        let tiles = scratch.filled(rows * columns, Tile::default())?;
        for (tile, id) in tiles.iter_mut().zip(item.inputs()) {
            *tile = self.get(id).ok_or_else(malformed)?.tile(budget, scratch)?;
        }

        properties.size = size;
        properties.coding = properties.coding.or(tiles[0].properties.coding);
        Ok(CodedImage { tiles, columns, properties })
    }
}

/// The rows and the columns of a grid, and the size that it is cut to.
fn grid(data: &[u8]) -> Option<(usize, usize, (u32, u32))> {
    let (&[0, flags, rows, columns], rest) = data.split_first_chunk()? else { return None };
    let (mut fields, len) = (Fields(rest), if flags & 1 == 0 { 2 } else { 4 });
    let size = (fields.number(len)? as u32, fields.number(len)? as u32);
    Some((usize::from(rows) + 1, usize::from(columns) + 1, size))
}

impl<'a> Item<'a> {
    fn inputs(&self) -> impl Iterator<Item = u64> {
        self.inputs.into_iter().flat_map(|(ids, size)| ids.chunks(size).map(from_be))
    }

    fn tile(&self, budget: &mut usize, scratch: &'a Scratch) -> Result<Tile<'a>> {
        match &self.kind {
            b"av01" if self.properties.selects_layer => {
                Err(unsupported("an AVIF that selects one of its layers"))
            }
            b"av01" => Ok(Tile { data: self.data(budget, scratch)?, properties: self.properties }),
            b"iovl" => Err(unsupported("an AVIF of overlaid images")),
            other => {
                let kind = other.escape_ascii();
                Err(unsupported(format_args!("an AVIF whose image is of type \"{kind}\"")))
            }
        }
    }

    /// Its bytes. Several extents are copied together, which uses up `budget`.
    fn data(&self, budget: &mut usize, scratch: &'a Scratch) -> Result<&'a [u8]> {
        let Location { within, base, extents, sizes } = self.location.ok_or_else(malformed)?;
        let pieces = extents.chunks(sizes.iter().sum::<usize>().max(1)).map(|extent| {
            let mut fields = Fields(extent);
            let [_index, offset, len] = sizes.map(|size| fields.number(size).unwrap_or(0));
            let start = base.checked_add(offset)?;
            let rest = (within.len() as u64).saturating_sub(start);
            slice_at(within, start, if len == 0 { rest } else { len })
        });
        let len = pieces.clone().try_fold(0, |len, piece| Some(len + piece?.len()));
        let len = len.ok_or_else(|| damaged("an image's data lies beyond its end"))?;
        if let Some(whole) = pieces.clone().flatten().next().filter(|first| first.len() == len) {
            return Ok(whole);
        }
        *budget = budget.checked_sub(len).ok_or_else(malformed)?;
        let (joined, mut at) = (scratch.zeroed(len)?, 0);
        for piece in pieces.flatten() {
            joined[at..][..piece.len()].copy_from_slice(piece);
            at += piece.len();
        }
        Ok(joined)
    }
}
