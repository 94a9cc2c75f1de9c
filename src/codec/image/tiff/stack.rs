//! Arrays that span several pages, as the first page's description states.

use serde::Deserialize;

use super::super::ifd::Directory;
use super::super::{Mode, Options, raw_only};
use super::compression::Compression;
use super::damaged;
use super::page::{Page, tag};
use crate::codec::pixels::planes::{Extents, PlanesMut};
use crate::sys::Scratch;
use crate::types::{Error, Result};

/// The JSON that tifffile writes into a description.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ShapeDescription {
    shape: Vec<u32>,
    axes: String,
    truncated: bool,
}

/// The pages that make up the first image.
pub(super) struct Stack {
    pub pages: usize,
    /// Each page is a row of the image, with a row for each pixel and a column for each channel.
    pub is_channels_last: bool,
    /// If only the first page has tags, the bytes from one page's pixels to the next's.
    stride: Option<usize>,
}

impl Stack {
    pub fn of(first: &Page<'_>, options: &Options) -> Result<Self> {
        let text = first.directory.field(tag::DESCRIPTION).and_then(|field| field.bytes);
        let text = text.and_then(|text| str::from_utf8(text).ok()).unwrap_or_default();
        let text = text.trim_end_matches('\0');
        let array: ShapeDescription = serde_json::from_str(text).unwrap_or_default();
        let is_channels_last = array.is_channels_last(first)?;
        let mut stack = Self { pages: 1, is_channels_last, stride: None };
        if options.mode != Mode::Raw {
            if is_channels_last {
                return Err(raw_only("a TIFF with a page for each row of its bands"));
            }
            return Ok(stack);
        }
        stack.pages = stacked_pages(first, options)?;
        let values = array.shape.iter().fold(1usize, |all, &n| all.saturating_mul(n as usize));
        let stated = match text.starts_with("ImageJ=") {
            true => text.lines().find_map(|line| line.strip_prefix("images=")?.parse().ok()),
            false => array.truncated.then(|| values / (first.width * first.height * first.bands)),
        };
        if let Some(pages) = stated.filter(|&pages| stack.pages == 1 && pages > 1)
            && first.compression == Compression::None
        {
            let stride =
                first.bytes_in(first.height).saturating_mul(first.bands / first.chunk_bands);
            if stride.saturating_mul(pages) > first.file.len() || first.chunk_width != first.width {
                let why = format!("it does not hold the {pages} pages that it states");
                return Err(damaged(why));
            }
            (stack.pages, stack.stride) = (pages, Some(stride));
        }
        if is_channels_last {
            if values != stack.pages.saturating_mul(first.width * first.height) {
                return Err(damaged("its pages do not make up the shape that it states"));
            }
            options
                .check_size((first.height as u32, stack.pages.try_into().unwrap_or(u32::MAX)))?;
        }
        Ok(stack)
    }

    pub fn each_page<'a>(
        &self,
        first: Page<'a>,
        options: &Options,
    ) -> impl Iterator<Item = Result<Page<'a>>> {
        let mut directories = std::iter::successors(Some(first.directory), Directory::next);
        (0..self.pages).map_while(move |number| match self.stride {
            Some(stride) => {
                let mut page = first;
                page.file = &first.file[number * stride..];
                Some(Ok(page))
            }
            None => Some(Page::parse(first.file, directories.next()?, options)),
        })
    }
}

impl ShapeDescription {
    /// Whether the stated axes are rows, columns and channels, though tifffile stored the last two
    /// as a page. It fails for any other axes whose pages are not images.
    fn is_channels_last(&self, first: &Page<'_>) -> Result<bool> {
        let is_side = |axis: u8| b"YXHW".contains(&axis.to_ascii_uppercase());
        let all = self.axes.bytes().map(is_side).zip(&self.shape);
        let mut sides: Vec<_> =
            all.filter(|&(side, &n)| side || n > 1).map(|(side, _)| side).collect();
        if self.axes.len() != self.shape.len() || sides.iter().filter(|&&side| side).count() != 2 {
            return Ok(false);
        }
        if first.chunk_bands > 1 {
            sides.pop();
        }
        match sides[..] {
            [.., true, true] => Ok(false),
            [true, true, false] if first.bands == 1 => Ok(true),
            _ => Err(Error::data(format!(
                "the file is a TIFF with the axes {}, whose pages are not its images",
                self.axes.escape_debug()
            ))
            .remedy("Write it again with the axes CYX and photometric=\"minisblack\".")),
        }
    }
}

/// The image whose rows are the planes of `rows`.
pub(super) fn channels_first<'a>(
    mut rows: PlanesMut<'_>,
    scratch: &'a Scratch,
) -> Result<PlanesMut<'a>> {
    let Extents { channels: height, height: width, width: channels, depth } = rows.extents;
    let mut planes = PlanesMut::new(Extents { channels, height, width, depth }, scratch)?;
    for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
        for (channel, value) in rows.row(y, x).chunks_exact(depth).enumerate() {
            planes.row(channel, y)[x * depth..][..depth].copy_from_slice(value);
        }
    }
    Ok(planes)
}

/// How many pages make up the first image. tifffile, ImageJ and OME-TIFF keep each band of an
/// array in a page of its own, and say so in the description of the first.
fn stacked_pages(first: &Page<'_>, options: &Options) -> Result<usize> {
    let starts_stack = |directory: &Directory<'_>| {
        let text = directory.field(tag::DESCRIPTION).and_then(|field| field.bytes).unwrap_or(&[]);
        let has = |word: &[u8]| memchr::memmem::find(&text[..text.len().min(1024)], word).is_some();
        has(b"\"shape\":") || has(b"ImageJ=") || has(b"<OME")
    };
    if first.directory.has_next() {
        first.check_present(tag::DESCRIPTION)?;
    }
    if !starts_stack(&first.directory) {
        return Ok(1);
    }
    let (mut last, mut count, mut unread) = (first.directory, 1, first.file.len());
    while last.has_next() {
        last = last.next().ok_or_else(|| damaged(format_args!("page {} is missing", count + 1)))?;
        unread = unread.checked_sub(last.size()).ok_or_else(|| damaged("its pages form a loop"))?;
        let page = Page::parse(first.file, last, options);
        if starts_stack(&last) || !page.is_ok_and(|page| page.has_same_layout(first)) {
            break;
        }
        count += 1;
    }
    Ok(count)
}
