//! The links of a chained file, as one recording. libsndfile reads only the first.

use crate::codec::audio::{Extent, Recording, Window, refused};
use crate::sys::{Scratch, Simd};
use crate::types::Result;

pub(super) struct Chain<'a> {
    links: &'a [&'a dyn Recording],
    extent: Extent,
}

impl<'a> Chain<'a> {
    /// There must be at least one link.
    pub fn new(links: &'a [&'a dyn Recording]) -> Result<Self> {
        let mut extent = links[0].extent();
        for Extent { rate, channels, length } in links[1..].iter().map(|link| link.extent()) {
            if (rate, channels) != (extent.rate, extent.channels) {
                return Err(refused("a chain of Ogg streams that differ in rate or channels"));
            }
            extent.length += length;
        }
        Ok(Self { links, extent })
    }
}

impl Recording for Chain<'_> {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn decode(&self, window: &mut Window<'_>, scratch: &Scratch, simd: Simd) -> Result<()> {
        let mut start = 0;
        for link in self.links {
            let end = start + link.extent().length;
            let (from, to) = (window.range.start.max(start), window.range.end.min(end));
            if from < to {
                let values = &mut window.values[from - window.range.start..];
                let range = from - start..to - start;
                link.decode(&mut Window { range, values, stride: window.stride }, scratch, simd)?;
            }
            start = end;
        }
        Ok(())
    }
}
