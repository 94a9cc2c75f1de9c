//! JPEG as a lazy picture: only the regions that are read get decoded.

use std::cell::{Cell, OnceCell};

use super::mode::{Colour, Meaning};
use super::{CONVERT, Options, Stored, orientation};
use crate::Sample;
use crate::codec::jpeg::{self, Jpeg, Request};
use crate::codec::pixels::picture::{Picture, Region, Sink, gather};
use crate::codec::pixels::planes::{Extents, Planes};
use crate::storage::CheckpointStore;
use crate::sys::{Scratch, Simd};
use crate::types::{Error, Result, Stage, Stopwatch};

pub(super) fn decode<'a>(
    file: &'a [u8],
    options: &Options,
    sample: &Sample<'a>,
) -> Result<Stored<'a>> {
    let Sample { scratch, stopwatch, simd, record, step, .. } = *sample;
    let jpeg = Jpeg::parse(file, scratch).map_err(explain)?;
    let (width, height) = options.admit(jpeg.width(), jpeg.height())?;
    let colour = match jpeg.color() {
        jpeg::Color::Gray => Colour::Gray,
        jpeg::Color::Rgb => Colour::Rgb,
        jpeg::Color::Cmyk => Colour::Cmyk,
    };
    let orientation = orientation::of(jpeg.exif().filter(|_| options.exif));
    let picture = scratch.put(Photo {
        extents: Extents { channels: colour.channels(), height, width, depth: 1 },
        draft: options.draft,
        store: sample.checkpoints.filter(|_| options.checkpoints && jpeg.takes_checkpoints()),
        checkpoints: Cell::new(None),
        shared: Default::default(),
        jpeg,
        file,
        record,
        step,
        scratch,
        stopwatch,
        simd,
    })?;
    Ok(Stored { orientation, ..Stored::new(picture, Meaning::new(colour, 8)) })
}

fn explain(error: jpeg::Error) -> Error {
    match error {
        jpeg::Error::OutOfMemory(error) => error.into(),
        jpeg::Error::Unsupported(_) => Error::data(format!("the file {error}")).remedy(CONVERT),
        _ => Error::data(format!("the file {error}")),
    }
}

struct Photo<'a> {
    jpeg: Jpeg<'a>,
    file: &'a [u8],
    extents: Extents,
    draft: bool,
    store: Option<&'a CheckpointStore>,
    checkpoints: Cell<Option<&'a [u8]>>,
    /// One for each reduction, so that a view's pixels never depend on another view.
    shared: [Shared<'a>; 4],
    record: u64,
    step: usize,
    scratch: &'a Scratch,
    stopwatch: &'a Stopwatch,
    simd: Simd,
}

/// The regions that are going to be read, and their pixels once they have been decoded together.
#[derive(Default)]
struct Shared<'a> {
    union: Cell<Option<Region>>,
    areas: Cell<usize>,
    decoded: OnceCell<(Region, Planes<'a>)>,
}

impl Photo<'_> {
    fn stream(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        self.stopwatch.enter(Stage::Decode);
        let store = self.store.filter(|_| self.checkpoints.get().is_none());
        let lookup = store.and_then(|store| store.look_up(self.record, self.file, self.scratch));
        let known = self.checkpoints.get().or(lookup.as_ref().and_then(|found| found.checkpoints));
        let request = Request {
            x: region.x as u32,
            y: region.y as u32,
            width: region.width as u32,
            height: region.height as u32,
            reduction: region.reduction as u32,
            checkpoints: known,
            simd: self.simd,
        };
        let gathered = self.jpeg.decode(&request, self.scratch, &mut |strip| {
            self.stopwatch.enter(Stage::Transform);
            let extents = Extents { height: strip.rows, width: region.width, ..self.extents };
            sink(strip.first_row, Planes { data: strip.planes, stride: strip.stride, extents });
            self.stopwatch.enter(Stage::Decode);
        });
        let gathered = gathered.map_err(|error| explain(error).in_step(self.step))?;
        if let Some((lookup, gathered)) = lookup.zip(gathered) {
            lookup.save(gathered, self.scratch);
        }
        self.checkpoints.set(gathered.or(known));
        self.stopwatch.enter(Stage::Transform);
        Ok(())
    }
}

impl Picture for Photo<'_> {
    fn extents(&self) -> Extents {
        self.extents
    }

    fn read(&self, region: Region, sink: &mut Sink<'_>) -> Result<()> {
        let shared = &self.shared[region.reduction.ilog2() as usize];
        let worthwhile = shared.union.get().filter(|union| union.area() < shared.areas.get());
        if let Some(union) = worthwhile.filter(|_| shared.decoded.get().is_none()) {
            let planes =
                gather(self.extents, union, self.scratch, |all, sink| self.stream(all, sink))?;
            shared.decoded.get_or_init(|| (union, planes.freeze()));
        }
        match shared.decoded.get().filter(|(union, _)| union.union(region) == *union) {
            Some((union, planes)) => {
                planes.read(Region { x: region.x - union.x, y: region.y - union.y, ..region }, sink)
            }
            None => self.stream(region, sink),
        }
    }

    fn expect(&self, region: Region) {
        let shared = &self.shared[region.reduction.ilog2() as usize];
        shared.union.set(Some(shared.union.get().map_or(region, |union| union.union(region))));
        shared.areas.set(shared.areas.get() + region.area());
    }

    fn reduction_grid(&self) -> Option<(u32, u32)> {
        self.draft.then_some((0, 0))
    }
}
