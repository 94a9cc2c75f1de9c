//! WebP, and the first frame of an animated one. A lossy frame without alpha goes to [`vp8`], and any
//! other to libwebp.

use std::mem::MaybeUninit;
use std::ops::Range;

use libwebp_sys::{
    VP8StatusCode, WEBP_CSP_MODE, WebPBitstreamFeatures, WebPDecode, WebPDecoderConfig,
    WebPGetFeatures, WebPRGBABuffer,
};

use super::deferred::Part;
use super::mode::{ColourModel, PixelFormat};
use super::stored::{StoredImage, split_row};
use super::whole::Wholeness;
use super::{Context, damaged, orientation, undecodable};
use crate::codec::bytes::{from_le, little_endian};
use crate::codec::pixels::picture::Region;
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::codec::vp8;
use crate::sys::{OutOfMemory, Scratch};
use crate::types::Result;

/// About the most that libwebp allocates for tables, and for each column of a frame.
const HEAP: usize = 512 << 10;
const HEAP_PER_COLUMN: usize = 256;
/// It holds all of a lossless frame, or of a lossy one's alpha, whatever the crop.
const HEAP_PER_PIXEL: usize = 7;
/// A chunk's kind and its length.
const CHUNK_HEADER: usize = 8;
/// In the first byte of the `VP8X` chunk.
const ALPHA_FLAG: u8 = 0x10;

pub(super) fn decode<'a>(file: &'a [u8], context: &Context<'a>) -> Result<StoredImage<'a>> {
    let frame = Frame::first_of(file)?;
    let canvas = features(file).ok_or_else(|| undecodable("WebP", false))?;
    let size = context.options.check_size((canvas.width as u32, canvas.height as u32))?;
    let whole = Region::of(0..size.1, 0..size.0);
    if whole.union(frame.place) != whole || (canvas.has_animation == 0 && frame.place != whole) {
        return Err(damaged("WebP", "its first frame does not fit the image"));
    }
    let colour = if canvas.has_alpha != 0 { ColourModel::Rgba } else { ColourModel::Rgb };
    let (format, owned) = (PixelFormat::new(colour, 8), *context);
    let stored = StoredImage::deferred("WebP", size, format, context, move |region| {
        if frame.place == whole && !frame.needs_libwebp && colour.channels() == 3 {
            return decode_lossy(file, frame, region, &owned);
        }
        frame.draw(region, colour.channels(), &owned)
    })?;
    let exif = chunks(body(file)).find(|chunk| context.options.exif && chunk.kind == b"EXIF");
    Ok(StoredImage { orientation: orientation::of(exif.map(|chunk| chunk.data)), ..stored })
}

fn decode_lossy<'a>(
    file: &[u8],
    frame: Frame<'_>,
    region: Region,
    context: &Context<'a>,
) -> Result<Part<'a>> {
    let Context { scratch, simd, .. } = *context;
    let region = Region { x: region.x / 2 * 2, width: region.width + region.x % 2, ..region };
    let (data, wholeness) = (&frame.data[CHUNK_HEADER..], Wholeness::look_up(file, context));
    let planes = vp8::decode(data, region, wholeness.is_known(), simd, scratch);
    let planes = planes.map_err(|error| match error {
        vp8::Error::OutOfMemory(error) => error.into(),
        _ => undecodable("WebP", error == vp8::Error::EndsEarly),
    })?;
    wholeness.confirm(scratch);
    Ok((region, scratch.put(planes)?))
}

/// The width and the height, for which the start of the file is enough.
pub(super) fn size(file: &[u8]) -> Option<(u32, u32)> {
    features(file).map(|found| (found.width as u32, found.height as u32))
}

fn features(data: &[u8]) -> Option<WebPBitstreamFeatures> {
    let mut found = MaybeUninit::zeroed();
    // SAFETY: libwebp reads within `data` and fills in `found`, whose fields are all integers.
    let (status, found) = unsafe {
        (WebPGetFeatures(data.as_ptr(), data.len(), found.as_mut_ptr()), found.assume_init())
    };
    (status == VP8StatusCode::VP8_STATUS_OK).then_some(found)
}

/// The length that the file's header states.
fn stated_len(file: &[u8]) -> usize {
    little_endian(file, 4, 4).unwrap_or(0) as usize + 8
}

/// What lies between the file's header and its stated end.
fn body(file: &[u8]) -> &[u8] {
    file.get(12..stated_len(file).min(file.len())).unwrap_or_default()
}

struct Chunk<'a> {
    kind: &'a [u8; 4],
    data: &'a [u8],
    /// Where it lies with its header and its padding.
    span: Range<usize>,
}

/// The chunks in `bytes`, up to one that is not whole.
fn chunks(bytes: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, len) = (end, little_endian(bytes, end + 4, 4)? as usize);
        let (kind, data) =
            (bytes[start..].first_chunk()?, bytes[start + CHUNK_HEADER..].get(..len)?);
        end = bytes.len().min(start + CHUNK_HEADER + len.next_multiple_of(2));
        Some(Chunk { kind, data, span: start..end })
    })
}

/// One coded picture.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    /// Its chunk, after that of its alpha if it has one.
    data: &'a [u8],
    /// Where it lies in the image. Only a frame of an animation may leave some of that empty.
    pub place: Region,
    /// Whether it is lossless or has a chunk of alpha.
    needs_libwebp: bool,
}

impl<'a> Frame<'a> {
    /// Finds the frame, and checks by the stated lengths that the file was not cut.
    pub fn first_of(file: &'a [u8]) -> Result<Self> {
        if stated_len(file) > file.len().next_multiple_of(2) {
            let why = format!("it has {} of its {} bytes", file.len(), stated_len(file));
            return Err(damaged("WebP", why));
        }
        let (mut bytes, mut corner) = (body(file), [0; 2]);
        let flags = chunks(bytes).next().filter(|chunk| chunk.kind == b"VP8X");
        let mut takes_alpha =
            flags.and_then(|chunk| chunk.data.first()).is_some_and(|flags| flags & ALPHA_FLAG != 0);
        let animated = chunks(bytes).find(|chunk| chunk.kind == b"ANMF");
        if let Some((head, rest)) = animated.and_then(|chunk| chunk.data.split_at_checked(16)) {
            corner = [0, 3].map(|at| 2 * from_le(&head[at..][..3]) as usize);
            (bytes, takes_alpha) = (rest, true);
        }
        let coded = chunks(bytes).find(|chunk| matches!(chunk.kind, b"VP8 " | b"VP8L"));
        let coded = coded.ok_or_else(|| undecodable("WebP", true))?;
        let is_lossless = coded.kind == b"VP8L";
        let alpha = chunks(&bytes[..coded.span.start])
            .find(|chunk| chunk.kind == b"ALPH" && takes_alpha && !is_lossless);
        let data = &bytes[alpha.as_ref().unwrap_or(&coded).span.start..coded.span.end];
        let (width, height) = size(data).ok_or_else(|| undecodable("WebP", false))?;
        let ([x, y], needs_libwebp) = (corner, is_lossless || alpha.is_some());
        let place = Region::of(y..y + height as usize, x..x + width as usize);
        Ok(Self { data, place, needs_libwebp })
    }

    /// Has libwebp decode `crop`, which counts from the frame's corner and begins at an even row and
    /// column, into rows of RGBA without gaps.
    pub fn decode(
        &self,
        crop: Region,
        rgba: &mut [u8],
        scratch: &Scratch,
    ) -> Result<Result<()>, OutOfMemory> {
        let held = if self.needs_libwebp { self.place.area() } else { 0 };
        let heap = HEAP + self.place.width * HEAP_PER_COLUMN + held * HEAP_PER_PIXEL;
        let _working = scratch.reserve(heap)?;
        let mut config = WebPDecoderConfig::new().expect("libwebp is built with its bindings");
        let (options, output) = (&mut config.options, &mut config.output);
        options.use_cropping = 1;
        [options.crop_left, options.crop_top, options.crop_width, options.crop_height] =
            [crop.x, crop.y, crop.width, crop.height].map(|number| number as i32);
        (output.colorspace, output.is_external_memory) = (WEBP_CSP_MODE::MODE_RGBA, 1);
        let stride = 4 * crop.width as i32;
        output.u.RGBA = WebPRGBABuffer { rgba: rgba.as_mut_ptr(), stride, size: rgba.len() };
        // SAFETY: libwebp reads within `data`, checks that the crop fits the size of `rgba` before
        // it writes there, and keeps neither pointer.
        Ok(match unsafe { WebPDecode(self.data.as_ptr(), self.data.len(), &mut config) } {
            VP8StatusCode::VP8_STATUS_OK => Ok(()),
            VP8StatusCode::VP8_STATUS_OUT_OF_MEMORY => {
                return Err(OutOfMemory { wanted: heap as u64 });
            }
            status => Err(undecodable("WebP", status == VP8StatusCode::VP8_STATUS_NOT_ENOUGH_DATA)),
        })
    }

    /// The first `channels` of `region` of the image, which is transparent black around the frame.
    fn draw(&self, region: Region, channels: usize, context: &Context<'a>) -> Result<Part<'a>> {
        let (Context { scratch, simd, .. }, frame) = (*context, self.place);
        // The frame of an animation may lie beside the region, and its damage must still be found.
        let region = if frame.union(region) == frame { region } else { frame.union(region) };
        let shown = if frame.union(region) == frame { region } else { frame };
        let (left, top) = (shown.x - frame.x, shown.y - frame.y);
        // A pixel's colour is blended with that of its neighbours, which the crop must hold too. It
        // reaches the last row, since libwebp would not find damage below it.
        let before = |start: usize| start.saturating_sub(1) / 2 * 2;
        let columns = before(left)..frame.width.min(left + shown.width + 1);
        let crop = Region::of(before(top)..frame.height, columns);

        let extents = Extents { channels, height: shown.height, width: shown.width, depth: 1 };
        let mut planes = PlanesMut::uncleared(extents, scratch)?;
        let mut rgba = scratch.lend(4 * crop.area())?;
        self.decode(crop, rgba.bytes(), scratch)??;
        let rows = rgba.bytes().chunks_exact(4 * crop.width).skip(top - crop.y);
        for (y, row) in rows.take(shown.height).enumerate() {
            split_row(&row[4 * (left - crop.x)..], (4, 8), &mut planes, y, simd);
        }
        if shown != region {
            let extents = Extents { height: region.height, width: region.width, ..extents };
            let mut canvas = PlanesMut::new(extents, scratch)?;
            for (channel, y) in (0..channels).flat_map(|c| (0..shown.height).map(move |y| (c, y))) {
                let to = &mut canvas.row(channel, shown.y - region.y + y)[shown.x - region.x..];
                to[..shown.width].copy_from_slice(planes.row(channel, y));
            }
            planes = canvas;
        }
        Ok((region, scratch.put(planes.freeze())?))
    }
}
