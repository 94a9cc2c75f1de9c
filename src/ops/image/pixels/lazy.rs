//! An image as ops see it: a picture, and what is to be done to it.

use std::fmt;

use super::canvas::Canvas;
use super::effects::{Erased, Recipe};
use super::floats::Floats;
use super::geometry::{Geometry, Interpolation, LONGEST_SIDE};
use super::picture::Picture;
use super::planes::{Extents, Planes, PlanesMut};
use super::render;
use crate::Sample;
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, ImageType, Result, ValueType};

/// A decoded image. Its pixels are computed only when they are asked for.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub(super) picture: &'a dyn Picture,
    pub(crate) geometry: Geometry,
    pub(super) floats: Option<&'a Floats>,
    /// The values are indices or measurements, which a resize must not blend.
    pub(super) raw: bool,
    /// What the picture is made by, if it is by effects. A further one joins them.
    pub(super) recipe: Option<&'a Recipe<'a>>,
    /// The last patch that is painted over the floats.
    pub(super) erased: Option<&'a Erased<'a>>,
}

impl<'a> Image<'a> {
    /// Channels, height and width.
    pub fn shape(&self) -> [usize; 3] {
        let (height, width) = self.size();
        [self.channels(), height as usize, width as usize]
    }

    /// The pixels, as an array of `[H, W, C]`. COCO's masks are `[N, H, W]`.
    pub fn to_array(&self, sample: &Sample<'a>) -> Result<Array<'a>> {
        let [channels, height, width] = self.shape();
        let layered = self.picture.layers().is_some();
        let shape = if layered { self.shape() } else { [height, width, channels] };
        let (len, shape) = (self.bytes(), sample.scratch.copy(&shape)?);
        let words = sample.scratch.zeroed::<u32>(len.div_ceil(4))?;
        let bytes = &mut bytemuck::cast_slice_mut(words)[..len];
        self.write(bytes, true, sample)?;
        Array::from_bytes(self.dtype(), shape, bytes)
    }

    /// The pixels, as an array of `[C, H, W]`.
    pub(crate) fn to_planar(self, sample: &Sample<'a>) -> Result<Array<'a>> {
        let shape = sample.scratch.copy(&self.shape())?;
        let bytes = Array::room(self.dtype(), shape, sample.scratch)?;
        self.write(bytes, false, sample)?;
        Array::from_bytes(self.dtype(), shape, bytes)
    }

    pub(crate) fn new(picture: &'a dyn Picture, raw: bool) -> Self {
        let Extents { height, width, .. } = picture.extents();
        let geometry = Geometry::whole(height as u32, width as u32);
        Self { picture, geometry, floats: None, raw, recipe: None, erased: None }
    }

    /// The height and width of an array, if it is an image.
    pub(crate) fn size_of_array(array: Array<'_>) -> Result<(u32, u32)> {
        const SIDE: usize = LONGEST_SIDE as usize;
        let (&[height @ 1..=SIDE, width @ 1..=SIDE]
        | &[height @ 1..=SIDE, width @ 1..=SIDE, 1..=4]) = array.shape()
        else {
            let cause = format!("an array of shape {:?} is not an image", array.shape());
            return Err(Error::data(cause).remedy("Give [H, W], or [H, W, C] with C up to 4."));
        };
        Ok((height as u32, width as u32))
    }

    pub(crate) fn from_array(array: Array<'a>, scratch: &'a Scratch) -> Result<Self> {
        let (height, width) = Self::size_of_array(array)?;
        let (height, width) = (height as usize, width as usize);
        let channels = array.shape().get(2).copied().unwrap_or(1);
        let mut planes = PlanesMut::new(Extents { channels, height, width, depth: 1 }, scratch)?;
        for channel in 0..channels {
            let pixels = array.values::<u8>()?.chunks_exact(channels);
            planes.onwards(channel, 0).iter_mut().zip(pixels).for_each(|(to, p)| *to = p[channel]);
        }
        Ok(Self::new(scratch.put(planes.freeze())?, false))
    }

    /// Height and width.
    pub(crate) fn size(&self) -> (u32, u32) {
        (self.geometry.y.len(), self.geometry.x.len())
    }

    pub(crate) fn channels(&self) -> usize {
        self.picture.extents().channels
    }

    pub(crate) fn dtype(&self) -> DType {
        let stored = || if self.picture.extents().depth == 2 { DType::U16 } else { DType::U8 };
        self.floats.map_or_else(stored, |floats| floats.dtype)
    }

    /// Fails unless it has the shape that the plan declares. The channels of a raw image are up to
    /// its file.
    pub(crate) fn check_shape(&self, declared: ImageType) -> Result<()> {
        if declared.channels.is_none_or(|channels| channels == self.channels())
            && declared.size.is_none_or(|size| size == self.size())
        {
            return Ok(());
        }
        let (shape, column) = (self.shape(), ValueType::Image(declared));
        Err(Error::data(format!("the image's shape is {shape:?}, but the column holds {column}"))
            .remedy("Save it like the others, or decode with a mode other than \"raw\"."))
    }

    /// The size of the finished pixels.
    pub(crate) fn bytes(&self) -> usize {
        self.shape().iter().product::<usize>() * self.dtype().size()
    }

    /// The window must lie inside the image.
    pub(crate) fn crop(mut self, top: u32, left: u32, (height, width): (u32, u32)) -> Self {
        self.geometry.y.crop(top, height);
        self.geometry.x.crop(left, width);
        self
    }

    pub(crate) fn resize(
        mut self,
        size: (u32, u32),
        filter: Interpolation,
        sample: &Sample<'a>,
    ) -> Result<Self> {
        if size == self.size() {
            return Ok(self);
        }
        if self.geometry.is_resized() {
            let finished = |image: Self| image.showing(image.to_planes(sample)?.freeze(), sample);
            self =
                self.by_layer(self.size(), sample, finished).unwrap_or_else(|| finished(self))?;
        }
        self.geometry.resize(size, if self.raw { Interpolation::Nearest } else { filter });
        Ok(self)
    }

    pub(crate) fn is_raw(&self) -> bool {
        self.raw
    }

    /// The same pixels, never to be blended from here on.
    pub(crate) fn into_raw(self) -> Self {
        Self { raw: true, ..self }
    }

    pub(crate) fn with_floats(self, floats: &'a Floats) -> Self {
        Self { floats: Some(floats), ..self }
    }

    /// Tells the decoder what [`write`](Self::write) is going to read.
    pub(crate) fn announce(&self) {
        self.picture.expect(render::region(self));
    }

    /// Computes the pixels into `bytes`, as `[C, H, W]` or else `[H, W, C]`. Layers are never mixed.
    pub(crate) fn write(
        &self,
        bytes: &mut [u8],
        channels_last: bool,
        sample: &Sample<'_>,
    ) -> Result<()> {
        if let Some(layers) = self.picture.layers() {
            return self.write_layers(layers, bytes, sample);
        }
        let mut canvas = Canvas::new(bytes, self.extents(), channels_last, self.floats, sample)?;
        render::render(self, &mut canvas, sample)?;
        drop(canvas);
        self.erased.map_or(Ok(()), |erased| erased.paint(self, bytes, channels_last, sample))
    }

    /// Computes the pixels of an image that has not been turned into floats.
    pub(super) fn to_planes(self, sample: &Sample<'a>) -> Result<PlanesMut<'a>> {
        let planes = PlanesMut::uncleared(self.extents(), sample.scratch)?;
        self.write(&mut planes.bytes[..self.bytes()], false, sample)?;
        Ok(planes)
    }

    /// An image of the same kind with other pixels.
    pub(super) fn showing(self, planes: Planes<'a>, sample: &Sample<'a>) -> Result<Self> {
        Ok(Self::new(sample.scratch.put(planes)?, self.raw))
    }

    /// Whether the image shows all of its picture, as it is.
    pub(super) fn is_whole(&self) -> bool {
        self.geometry == Self::new(self.picture, self.raw).geometry
    }

    pub(super) fn extents(&self) -> Extents {
        let [_, height, width] = self.shape();
        Extents { height, width, ..self.picture.extents() }
    }
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({}{:?})", self.dtype(), self.shape())
    }
}
