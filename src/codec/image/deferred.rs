//! A picture that is decoded whole, but only once it is read. Its size costs only its header.

use std::cell::OnceCell;

use super::mode::PixelFormat;
use super::stored::StoredImage;
use super::{Context, undecodable};
use crate::codec::pixels::picture::{Picture, Region, Sink};
use crate::codec::pixels::planes::Extents;
use crate::types::{Result, Stage, catch_panic};

struct Deferred<'a, F> {
    extents: Extents,
    /// What messages call the format.
    name: &'static str,
    decode: F,
    decoded: OnceCell<&'a dyn Picture>,
    context: Context<'a>,
}

impl<'a> StoredImage<'a> {
    /// The image that `decode` will give, which has this size and format. `decode` is never dropped.
    pub fn deferred(
        name: &'static str,
        (width, height): (usize, usize),
        format: PixelFormat<'a>,
        context: &Context<'a>,
        decode: impl Fn() -> Result<Self> + Copy + 'a,
    ) -> Result<Self> {
        let (channels, depth) = (format.colour.channels(), format.bits.div_ceil(8));
        let extents = Extents { channels, height, width, depth };
        let (decoded, context) = (OnceCell::new(), *context);
        let picture = context.scratch.put(Deferred { extents, name, decode, decoded, context })?;
        Ok(Self::new(picture, format))
    }
}

impl<'a, F: Fn() -> Result<StoredImage<'a>>> Picture for Deferred<'a, F> {
    fn extents(&self) -> Extents {
        self.extents
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        if let Some(picture) = self.decoded.get() {
            return picture.read(region, sink);
        }
        let Context { stopwatch, step, .. } = self.context;
        stopwatch.enter(Stage::Decode);
        let stored = catch_panic(|| Ok((self.decode)()))
            .unwrap_or_else(|_| Err(undecodable(self.name, false)))
            .map_err(|error| error.in_step(step))?;
        stopwatch.enter(Stage::Transform);
        self.decoded.get_or_init(|| stored.picture).read(region, sink)
    }
}
