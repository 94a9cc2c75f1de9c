//! A mask whose values are replaced by others as they are read.

use super::lazy::Image;
use crate::Sample;
use crate::codec::pixels::by_depth;
use crate::codec::pixels::layers::map_layers;
use crate::codec::pixels::picture::{Picture, Region, Sink};
use crate::codec::pixels::planes::{Extents, Planes, PlanesMut};
use crate::codec::pixels::sample_value::prefix;
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Result};

/// The most rows that are replaced at a time, so that they stay in cache.
const STRIP: usize = 16;

/// Gives whole numbers for whole numbers.
pub(crate) trait IdMap {
    /// What `id` becomes, if it is known.
    fn get(&self, id: i64) -> Option<i64>;

    /// The error for an id that is not known.
    fn unknown(&self, id: i64) -> Error;
}

impl<'a> Image<'a> {
    /// A raw image of `dtype` with what `map` gives for each value. All of those must fit `dtype`.
    pub(crate) fn remapped(
        self,
        map: &'a dyn IdMap,
        dtype: DType,
        sample: &Sample<'a>,
    ) -> Result<Self> {
        let (scratch, stored) = (sample.scratch, self.stored);
        // Geometry is cheaper on the narrower values that it was asked of.
        let picture = match (self.is_whole(), self.layered) {
            (true, _) => self.picture,
            (_, true) => self.to_planes(sample)?.into_layers(scratch)?,
            _ => self.to_planes(sample)?.into_picture(scratch)?,
        };
        let levels = &*scratch.put(std::array::from_fn(|level| map.get(level as i64)))?;
        let picture = map_layers(picture, scratch, |source| {
            Ok(scratch.put(Remapped { source, map, levels, stored, dtype, scratch })?)
        })?;
        let (layered, picture_placement) = (self.layered, self.placement());
        Ok(Self { layered, picture_placement, ..Self::new(picture, dtype, true) })
    }
}

struct Remapped<'a> {
    source: &'a dyn Picture,
    map: &'a dyn IdMap,
    /// What `map` gives for the values of a byte.
    levels: &'a [Option<i64>; 256],
    stored: DType,
    dtype: DType,
    scratch: &'a Scratch,
}

impl Remapped<'_> {
    /// Fills `to` from a strip of the source. `wide` has room for a row.
    fn fill(&self, to: &mut PlanesMut<'_>, from: Planes<'_>, wide: &mut [i64]) -> Result<()> {
        let Extents { channels, height, width, .. } = from.extents;
        for (channel, y) in (0..channels).flat_map(|c| (0..height).map(move |y| (c, y))) {
            let (from, to) = (from.row(channel, y), to.row(channel, y));
            let written = if self.stored == DType::U8 {
                by_depth!(self.dtype.size(), look_up_bytes(from, self.levels, to))
            } else {
                let shape = [width];
                let row = Array::from_stored(self.stored, &shape, from, self.scratch)?;
                row.cast_into(DType::I64, bytemuck::cast_slice_mut(wide))?;
                by_depth!(self.dtype.size(), look_up_runs(wide, self.map, to))
            };
            written.map_err(|id| self.map.unknown(id))?;
        }
        Ok(())
    }
}

impl Picture for Remapped<'_> {
    fn extents(&self) -> Extents {
        Extents { depth: self.dtype.size(), ..self.source.extents() }
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        let extents = Extents { height: STRIP, width: region.width, ..self.extents() };
        let mut done = PlanesMut::uncleared(extents, self.scratch)?;
        let (wide, mut result) = (self.scratch.zeroed(region.width)?, Ok(()));
        self.source.read(region, &mut |first, strip| {
            for y in (0..strip.extents.height).step_by(STRIP) {
                let rows = STRIP.min(strip.extents.height - y);
                if result.is_ok() {
                    result = self.fill(&mut done, strip.window(0, y, region.width, rows), wide);
                    sink(first + y, done.view().window(0, 0, region.width, rows));
                }
            }
        })?;
        result
    }

    fn announce(&self, region: Region) {
        self.source.announce(region);
    }
}

/// Fails with the first value that is not known.
fn look_up_bytes<const DEPTH: usize>(
    from: &[u8],
    levels: &[Option<i64>; 256],
    to: &mut [u8],
) -> Result<(), i64> {
    const BLOCK: usize = 16;
    let look_up = |id: u8| levels[usize::from(id)].map(|new| prefix(new.to_le_bytes())).ok_or(id);
    let one_by_one = |from: &[u8], to: &mut [[u8; DEPTH]]| {
        to.iter_mut().zip(from).try_for_each(|(to, &id)| look_up(id).map(|new| *to = new))
    };
    let (blocks, rest) = from.as_chunks::<BLOCK>();
    let (to_blocks, to_rest) = to.as_chunks_mut::<DEPTH>().0.as_chunks_mut::<BLOCK>();
    for (to, block) in to_blocks.iter_mut().zip(blocks) {
        // Most of a mask's blocks hold one value.
        if *block == [block[0]; BLOCK] {
            *to = [look_up(block[0])?; BLOCK];
        } else {
            one_by_one(block, to)?;
        }
    }
    Ok(one_by_one(rest, to_rest)?)
}

/// The same for wider values. A mask has long runs of one, each of which is looked up once.
fn look_up_runs<const DEPTH: usize>(
    from: &[i64],
    map: &dyn IdMap,
    to: &mut [u8],
) -> Result<(), i64> {
    let mut rest = to.as_chunks_mut::<DEPTH>().0;
    for run in from.chunk_by(|one, next| one == next) {
        let id = prefix(map.get(run[0]).ok_or(run[0])?.to_le_bytes());
        rest.split_off_mut(..run.len()).unwrap_or_default().fill(id);
    }
    Ok(())
}
