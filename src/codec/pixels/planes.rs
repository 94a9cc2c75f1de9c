//! Pixels in memory, one plane for each channel.

use crate::sys::{OutOfMemory, Scratch};

/// Every plane can be read this far past its last pixel, so that SIMD loads need no tail.
pub(crate) const SLACK: usize = 32;

/// The size of some planes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extents {
    pub channels: usize,
    pub height: usize,
    pub width: usize,
    /// Bytes in a sample: 1, or 2, 4 or 8 in native byte order.
    pub depth: usize,
}

impl Extents {
    /// The bytes that padded planes take.
    pub fn padded_bytes(self) -> usize {
        self.bytes_with(self.padded_stride())
    }

    fn padded_stride(self) -> usize {
        (self.width * self.depth).next_multiple_of(SLACK)
    }

    fn bytes_with(self, stride: usize) -> usize {
        stride.saturating_mul(self.height.saturating_mul(self.channels)).saturating_add(SLACK)
    }
}

/// Up to four planes. Several may share memory, as when grey is given as RGB.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Planes<'a> {
    pub data: [&'a [u8]; 4],
    pub stride: usize,
    pub extents: Extents,
}

impl<'a> Planes<'a> {
    #[inline]
    pub fn row(&self, channel: usize, y: usize) -> &'a [u8] {
        &self.data[channel][y * self.stride..][..self.extents.width * self.extents.depth]
    }

    /// Row `y` of each channel.
    #[inline]
    pub fn rows(&self, y: usize) -> [&'a [u8]; 4] {
        std::array::from_fn(|c| if c < self.extents.channels { self.row(c, y) } else { &[] })
    }

    pub fn window(&self, x: usize, y: usize, width: usize, height: usize) -> Self {
        assert!(x + width <= self.extents.width && y + height <= self.extents.height);
        let start = y * self.stride + x * self.extents.depth;
        let data = self.data.map(|plane| plane.get(start..).unwrap_or_default());
        Self { data, stride: self.stride, extents: Extents { width, height, ..self.extents } }
    }

    /// These channels, in this order.
    pub fn select(&self, channels: &[usize]) -> Self {
        let data = std::array::from_fn(|i| channels.get(i).map_or(&[][..], |&c| self.data[c]));
        Self { data, extents: Extents { channels: channels.len(), ..self.extents }, ..*self }
    }
}

/// Planes that are being written, back to back in one buffer.
pub(crate) struct PlanesMut<'a> {
    pub bytes: &'a mut [u8],
    pub stride: usize,
    pub extents: Extents,
}

impl<'a> PlanesMut<'a> {
    /// Black planes without gaps between their rows.
    pub fn new(extents: Extents, scratch: &'a Scratch) -> Result<Self, OutOfMemory> {
        let stride = extents.width * extents.depth;
        Ok(Self { bytes: scratch.zeroed(extents.bytes_with(stride))?, stride, extents })
    }

    /// As [`new`](Self::new), but not cleared. The caller writes every pixel.
    pub fn uncleared(extents: Extents, scratch: &'a Scratch) -> Result<Self, OutOfMemory> {
        let stride = extents.width * extents.depth;
        Ok(Self { bytes: scratch.uncleared(extents.bytes_with(stride))?, stride, extents })
    }

    /// Planes whose rows are padded to whole SIMD vectors. `bytes` has [`Extents::padded_bytes`].
    pub fn padded(extents: Extents, bytes: &'a mut [u8]) -> Self {
        Self { bytes, stride: extents.padded_stride(), extents }
    }

    /// Everything from the start of one row onwards.
    #[inline]
    pub fn rows_from(&mut self, channel: usize, y: usize) -> &mut [u8] {
        &mut self.bytes[(channel * self.extents.height + y) * self.stride..]
    }

    #[inline]
    pub fn row(&mut self, channel: usize, y: usize) -> &mut [u8] {
        let len = self.extents.width * self.extents.depth;
        &mut self.rows_from(channel, y)[..len]
    }

    /// All the planes but that of alpha.
    #[inline]
    pub fn colours(&mut self) -> &mut [u8] {
        let planes = if self.extents.channels < 3 { 1 } else { 3 };
        &mut self.bytes[..planes * self.extents.height * self.stride]
    }

    /// The red, green and blue planes, unless the pixels are grey.
    #[inline]
    pub fn rgb(&mut self) -> Option<[&mut [u8]; 3]> {
        let len = self.extents.height * self.stride;
        let (red, rest) = self.colours().split_at_mut(len);
        let (green, blue) = rest.split_at_mut_checked(len)?;
        Some([red, green, blue])
    }

    /// Copies `strip` in, with its first row at `y`.
    pub fn paste(&mut self, y: usize, strip: Planes<'_>) {
        for channel in 0..self.extents.channels {
            for row in 0..strip.extents.height {
                self.row(channel, y + row).copy_from_slice(strip.row(channel, row));
            }
        }
    }

    pub fn view(&self) -> Planes<'_> {
        split(self.bytes, self.stride, self.extents)
    }

    pub fn freeze(self) -> Planes<'a> {
        split(self.bytes, self.stride, self.extents)
    }

    /// A function that gives any one channel, even of more than four.
    pub fn into_channels(self) -> impl Fn(usize) -> Planes<'a> {
        let (bytes, stride) = (&*self.bytes, self.stride);
        let extents = Extents { channels: 1, ..self.extents };
        move |channel| split(&bytes[channel * extents.height * stride..], stride, extents)
    }
}

fn split(bytes: &[u8], stride: usize, extents: Extents) -> Planes<'_> {
    let plane = |c| if c < extents.channels { &bytes[c * extents.height * stride..] } else { &[] };
    Planes { data: std::array::from_fn(plane), stride, extents }
}
