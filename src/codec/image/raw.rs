//! Stored samples in the dtype of their column, for `mode="raw"`. No value ever changes.

use crate::codec::pixels::picture::{Picture, Region, Sink};
use crate::codec::pixels::planes::{Extents, PlanesMut, SLACK};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Result};

/// The smallest dtype that has every value of both.
pub(crate) fn common_dtype(one: DType, other: DType) -> Option<DType> {
    use DType::*;
    let holds = |wide: DType, narrow: DType| match (wide.whole_range(), narrow.whole_range()) {
        (Some(wide), Some(narrow)) => wide.0 <= narrow.0 && narrow.1 <= wide.1,
        (Some(_), None) => false,
        (None, _) => wide == narrow || wide.size() > narrow.size(),
    };
    let all = [U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64];
    all.into_iter().find(|&wide| holds(wide, one) && holds(wide, other))
}

/// `stored`, whose samples are `from`, with samples of `to`.
pub(super) fn widened<'a>(
    stored: &'a dyn Picture,
    from: DType,
    to: DType,
    scratch: &'a Scratch,
) -> Result<&'a dyn Picture> {
    if from == to {
        return Ok(stored);
    }
    let remedy = match common_dtype(from, to) {
        Some(both) if both == to => {
            return Ok(scratch.put(Widened { stored, from, to, scratch })?);
        }
        Some(both) => format!("Pass decode_image(mode=\"raw\", dtype=\"{both}\")."),
        None => "No dtype holds both. Save it like the others, or pass on_error=\"skip\".".into(),
    };
    Err(Error::data(format!("the image has {from} samples, but its column is {to}")).remedy(remedy))
}

struct Widened<'a> {
    stored: &'a dyn Picture,
    from: DType,
    to: DType,
    scratch: &'a Scratch,
}

impl Picture for Widened<'_> {
    fn extents(&self) -> Extents {
        Extents { depth: self.to.size(), ..self.stored.extents() }
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        let extents = Extents { height: 1, width: region.width, ..self.extents() };
        // A cast needs an aligned buffer, and small planes are not aligned.
        let bytes = Array::room(self.to, &[extents.channels * region.width + SLACK], self.scratch)?;
        let mut wide = PlanesMut { bytes, stride: region.width * extents.depth, extents };
        self.stored.read(region, &mut |first, strip| {
            for y in 0..strip.extents.height {
                for channel in 0..extents.channels {
                    Array::from_bytes(self.from, &[region.width], strip.row(channel, y))
                        .and_then(|row| row.cast_into(self.to, wide.row(channel, 0)))
                        .expect("the wider dtype holds every value");
                }
                sink(first + y, wide.view());
            }
        })
    }

    fn announce(&self, region: Region) {
        self.stored.announce(region);
    }
}
