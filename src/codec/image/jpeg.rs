//! JPEG as a lazy picture: only the regions that are read get decoded.

use std::cell::{Cell, OnceCell};

use super::mode::{ColourModel, PixelFormat};
use super::{CONVERT, Context, StoredImage, orientation};
use crate::codec::jpeg::{self, Jpeg, Request};
use crate::codec::pixels::picture::{Picture, Region, Sink, read_planes};
use crate::codec::pixels::planes::{Extents, Planes};
use crate::storage::CheckpointStore;
use crate::types::{Error, Result, Stage};

pub(super) fn decode<'a>(file: &'a [u8], context: &Context<'a>) -> Result<StoredImage<'a>> {
    let Context { ref options, scratch, .. } = *context;
    let jpeg = Jpeg::parse(file, scratch).map_err(to_error)?;
    let (width, height) = options.check_size((jpeg.width(), jpeg.height()))?;
    let colour = match jpeg.color() {
        jpeg::Color::Gray => ColourModel::Gray,
        jpeg::Color::Rgb => ColourModel::Rgb,
        jpeg::Color::Cmyk => ColourModel::Cmyk,
    };
    let orientation = orientation::of(jpeg.exif().filter(|_| options.exif));
    let picture = scratch.put(JpegPicture {
        extents: Extents { channels: colour.channels(), height, width, depth: 1 },
        store: context.checkpoints.filter(|_| jpeg.takes_checkpoints()),
        checkpoints: Cell::new(None),
        shared: Default::default(),
        jpeg,
        file,
        context: *context,
    })?;
    Ok(StoredImage { orientation, ..StoredImage::new(picture, PixelFormat::new(colour, 8)) })
}

fn to_error(error: jpeg::Error) -> Error {
    match error {
        jpeg::Error::OutOfMemory(error) => error.into(),
        jpeg::Error::Unsupported(_) => Error::data(format!("the file {error}")).remedy(CONVERT),
        _ => Error::data(format!("the file {error}")),
    }
}

struct JpegPicture<'a> {
    jpeg: Jpeg<'a>,
    file: &'a [u8],
    extents: Extents,
    store: Option<&'a CheckpointStore>,
    checkpoints: Cell<Option<&'a [u8]>>,
    /// One for each reduction, so that a view's pixels never depend on which other views there are.
    shared: [SharedDecode<'a>; 4],
    context: Context<'a>,
}

/// The bounds of the announced regions. If that is smaller than their total area, it is decoded
/// once and all of them read from it.
#[derive(Default)]
struct SharedDecode<'a> {
    union: Cell<Option<Region>>,
    total_area: Cell<usize>,
    decoded: OnceCell<(Region, Planes<'a>)>,
}

impl JpegPicture<'_> {
    /// Decodes `region` strip by strip, and saves the checkpoints that a first decode finds.
    fn stream(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        let Context { scratch, stopwatch, simd, record, step, .. } = self.context;
        stopwatch.enter(Stage::Decode);
        let store = self.store.filter(|_| self.checkpoints.get().is_none());
        let lookup = store.and_then(|store| store.look_up(record, self.file, scratch));
        let known = self.checkpoints.get().or(lookup.as_ref().and_then(|found| found.checkpoints));
        let request = Request {
            x: region.x as u32,
            y: region.y as u32,
            width: region.width as u32,
            height: region.height as u32,
            reduction: region.reduction as u32,
            checkpoints: known,
            simd,
        };
        let built = self.jpeg.decode(&request, scratch, &mut |strip| {
            stopwatch.enter(Stage::Transform);
            let extents = Extents { height: strip.rows, width: region.width, ..self.extents };
            sink(strip.first_row, Planes { data: strip.planes, stride: strip.stride, extents });
            stopwatch.enter(Stage::Decode);
        });
        let built = built.map_err(|error| to_error(error).in_step(step))?;
        if let Some((lookup, built)) = lookup.zip(built) {
            lookup.save(built, scratch);
        }
        self.checkpoints.set(built.or(known));
        stopwatch.enter(Stage::Transform);
        Ok(())
    }
}

impl Picture for JpegPicture<'_> {
    fn extents(&self) -> Extents {
        self.extents
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        let shared = &self.shared[region.reduction.ilog2() as usize];
        let worthwhile = shared.union.get().filter(|union| union.area() < shared.total_area.get());
        if let Some(union) = worthwhile.filter(|_| shared.decoded.get().is_none()) {
            let stream = |all, sink: &mut Sink<'_>| self.stream(all, sink);
            let planes = read_planes(self.extents, union, self.context.scratch, stream)?;
            shared.decoded.get_or_init(|| (union, planes.freeze()));
        }
        match shared.decoded.get().filter(|(union, _)| union.union(region) == *union) {
            Some((union, planes)) => {
                planes.read(Region { x: region.x - union.x, y: region.y - union.y, ..region }, sink)
            }
            None => self.stream(region, sink),
        }
    }

    fn announce(&self, region: Region) {
        let shared = &self.shared[region.reduction.ilog2() as usize];
        shared.union.set(Some(shared.union.get().map_or(region, |union| union.union(region))));
        shared.total_area.set(shared.total_area.get() + region.area());
    }

    fn reduction_grid(&self) -> Option<(u32, u32)> {
        self.context.options.draft.then_some((0, 0))
    }
}
