//! The links of a chained Ogg file, as one recording. libsndfile reads only the first.

use crate::codec::audio::{AudioInfo, Recording, Window, unsupported};
use crate::sys::{Scratch, Simd};
use crate::types::Result;

pub(super) struct Chain<'a> {
    links: &'a [&'a dyn Recording],
    info: AudioInfo,
}

impl<'a> Chain<'a> {
    /// There must be at least one link.
    pub fn new(links: &'a [&'a dyn Recording]) -> Result<Self> {
        let mut info = links[0].info();
        for AudioInfo { rate, channels, length } in links[1..].iter().map(|link| link.info()) {
            if (rate, channels) != (info.rate, info.channels) {
                return Err(unsupported("a chain of Ogg streams that differ in rate or channels"));
            }
            info.length += length;
        }
        Ok(Self { links, info })
    }
}

impl Recording for Chain<'_> {
    fn info(&self) -> AudioInfo {
        self.info
    }

    fn decode(&self, window: &mut Window<'_>, scratch: &Scratch, simd: Simd) -> Result<()> {
        let mut start = 0;
        for link in self.links {
            let end = start + link.info().length;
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
