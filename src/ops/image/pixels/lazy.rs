//! An image as ops see it: a picture, and what is to be done to it.

use std::fmt;

use super::effects::{EffectChain, FloatPatch};
use super::floats::Floats;
use super::geometry::{Geometry, Interpolation};
use super::placement::Placement;
use super::render::{self, Rendered};
use super::writer::RowWriter;
use crate::Sample;
use crate::codec::pixels::picture::Picture;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::sys::streaming;
use crate::types::{DType, Error, ImageType, Result, ValueType};

/// A decoded image. Its pixels are computed only when they are asked for.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub(super) picture: &'a dyn Picture,
    /// Where the whole picture lies in the image that was decoded.
    pub(super) picture_placement: Placement,
    pub(crate) geometry: Geometry,
    pub(super) floats: Option<&'a Floats>,
    /// The values are indices or measurements, which a resize must not blend.
    pub(super) raw: bool,
    /// The type of the picture's samples.
    pub(super) stored: DType,
    /// Each channel is an object's mask.
    pub(super) layered: bool,
    /// The effects that produce the picture, if any. A further effect is added to them.
    pub(super) chain: Option<&'a EffectChain<'a>>,
    /// The last of the patches that are painted over the normalised floats.
    pub(super) patch: Option<&'a FloatPatch<'a>>,
}

impl<'a> Image<'a> {
    /// Channels, height and width.
    pub fn shape(&self) -> [usize; 3] {
        let (height, width) = self.size();
        [self.channels(), height as usize, width as usize]
    }

    pub(crate) fn new(picture: &'a dyn Picture, stored: DType, raw: bool) -> Self {
        let Extents { height, width, depth, .. } = picture.extents();
        debug_assert_eq!(depth, stored.size());
        let geometry = Geometry::whole(height as u32, width as u32);
        Self {
            picture,
            picture_placement: Placement::whole((height as u32, width as u32)),
            geometry,
            floats: None,
            raw,
            stored,
            layered: false,
            chain: None,
            patch: None,
        }
    }

    /// Height and width.
    pub(crate) fn size(&self) -> (u32, u32) {
        (self.geometry.y.len(), self.geometry.x.len())
    }

    pub(crate) fn channels(&self) -> usize {
        self.picture.extents().channels
    }

    pub(crate) fn dtype(&self) -> DType {
        self.floats.map_or(self.stored, |floats| floats.dtype)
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
        let remedy = match self.stored {
            DType::U8 | DType::U16 if shape[0].max(declared.channels.unwrap_or(0)) <= 4 => {
                "Save it like the others, or decode with a mode other than \"raw\"."
            }
            _ => "Save it like the others, or pass on_error=\"skip\".",
        };
        Err(Error::data(format!("the image's shape is {shape:?}, but the column holds {column}"))
            .remedy(remedy))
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
            let finished = |image: Self| {
                Ok(image.with_picture(sample.scratch.put(Rendered::new(image, sample))?))
            };
            let layers = self.each_layer(self.size(), sample, |_, layer| finished(layer));
            self = layers.unwrap_or_else(|| finished(self))?;
        }
        self.geometry.resize(size, if self.raw { Interpolation::Nearest } else { filter });
        Ok(self)
    }

    pub(crate) fn is_layered(&self) -> bool {
        self.layered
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
        self.picture.announce(render::region(self));
    }

    /// Computes the pixels into `bytes`, as `[C, H, W]` or else `[H, W, C]`. Masks stay planar.
    pub(crate) fn write(
        &self,
        bytes: &mut [u8],
        channels_last: bool,
        sample: &Sample<'_>,
    ) -> Result<()> {
        self.write_rows(bytes, channels_last, false, sample)
    }

    /// The same for a row of a batch, which this sample will not read again.
    pub(crate) fn store(
        &self,
        bytes: &mut [u8],
        channels_last: bool,
        sample: &Sample<'_>,
    ) -> Result<()> {
        self.write_rows(bytes, channels_last, self.bytes() >= streaming::LARGE, sample)
    }

    pub(super) fn write_rows(
        &self,
        bytes: &mut [u8],
        channels_last: bool,
        streamed: bool,
        sample: &Sample<'_>,
    ) -> Result<()> {
        let channels_last = channels_last && !self.layered;
        match self.picture.layers() {
            Some(layers) => self.write_layers(layers, bytes, channels_last, streamed, sample)?,
            None => {
                let mut writer = RowWriter::new(bytes, self, channels_last, streamed, sample)?;
                render::render(self, &mut |y, strip| writer.put(y, strip), sample)?;
            }
        }
        self.patch.map_or(Ok(()), |patch| patch.paint(self, bytes, channels_last, sample))
    }

    /// Computes the pixels of an image that has not been turned into floats.
    pub(super) fn to_planes(self, sample: &Sample<'a>) -> Result<PlanesMut<'a>> {
        let planes = PlanesMut::uncleared(self.extents(), sample.scratch)?;
        self.write(&mut planes.bytes[..self.bytes()], false, sample)?;
        Ok(planes)
    }

    /// An image with the same dtype, flags and placement that shows all of `picture`.
    pub(super) fn with_picture(self, picture: &'a dyn Picture) -> Self {
        let (layered, picture_placement) = (self.layered, self.placement());
        Self { layered, picture_placement, ..Self::new(picture, self.stored, self.raw) }
    }

    /// Whether the image shows all of its picture, as it is.
    pub(super) fn is_whole(&self) -> bool {
        let Extents { height, width, .. } = self.picture.extents();
        self.geometry == Geometry::whole(height as u32, width as u32)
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
