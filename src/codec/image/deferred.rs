//! A picture that is decoded only once it is read, and then only the part that all its announced
//! reads need. Its size costs only its header.

use std::cell::Cell;

use super::mode::PixelFormat;
use super::stored::StoredImage;
use super::{Context, catch_library_panic};
use crate::codec::pixels::picture::{Picture, Region, Sink};
use crate::codec::pixels::planes::Extents;
use crate::types::{Result, Stage};

/// A rectangle of an image, and a picture of just that.
pub(super) type Part<'a> = (Region, &'a dyn Picture);

struct Deferred<'a, F> {
    extents: Extents,
    /// What messages call the format.
    name: &'static str,
    decode: F,
    /// The union of the announced reads.
    announced: Cell<Option<Region>>,
    decoded: Cell<Option<Part<'a>>>,
    context: Context<'a>,
}

impl<'a> StoredImage<'a> {
    /// An image of this size and format. `decode` gives a part that holds the region, which is not
    /// empty. It is called twice at most, and never dropped.
    pub fn deferred(
        name: &'static str,
        (width, height): (usize, usize),
        format: PixelFormat<'a>,
        context: &Context<'a>,
        decode: impl Fn(Region) -> Result<Part<'a>> + Copy + 'a,
    ) -> Result<Self> {
        let (channels, depth) = (format.colour.channels(), format.bits.div_ceil(8));
        let picture = context.scratch.put(Deferred {
            extents: Extents { channels, height, width, depth },
            name,
            decode,
            announced: Cell::new(None),
            decoded: Cell::new(None),
            context: *context,
        })?;
        Ok(Self::new(picture, format))
    }
}

impl<'a, F: Fn(Region) -> Result<Part<'a>>> Deferred<'a, F> {
    fn decode(&self, region: Region) -> Result<Part<'a>> {
        let Context { stopwatch, step, .. } = self.context;
        stopwatch.enter(Stage::Decode);
        let part = catch_library_panic(self.name, || (self.decode)(region))
            .map_err(|error| error.in_step(step))?;
        stopwatch.enter(Stage::Transform);
        self.decoded.set(Some(part));
        Ok(part)
    }
}

impl<'a, F: Fn(Region) -> Result<Part<'a>>> Picture for Deferred<'a, F> {
    fn extents(&self) -> Extents {
        self.extents
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        let (place, picture) = match self.decoded.get() {
            Some((place, picture)) if place.union(region) == place => (place, picture),
            None if region.area() > 0 => {
                self.decode(self.announced.get().map_or(region, |all| all.union(region)))?
            }
            // This read was not announced, so others may follow.
            _ => self.decode(Region::of(0..self.extents.height, 0..self.extents.width))?,
        };
        picture.read(Region { x: region.x - place.x, y: region.y - place.y, ..region }, sink)
    }

    fn announce(&self, region: Region) {
        self.announced.set(Some(self.announced.get().map_or(region, |all| all.union(region))));
    }
}
