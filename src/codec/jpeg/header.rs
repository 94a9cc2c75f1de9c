//! What the segments before a scan say (T.81, annex B).

use super::Error::{self, Damaged, Unsupported};
use super::huffman::CodeTable;
use super::segments::*;

/// The most blocks that an MCU of an interleaved scan may have.
pub const MCU_BLOCKS: usize = 10;
const MALFORMED_CODES: Error = Damaged("a Huffman table is malformed");

/// How the components encode colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColorSpace {
    Gray,
    YCbCr,
    Rgb,
    Cmyk,
    Ycck,
}

#[derive(Clone, Copy, Default)]
pub struct Component {
    id: u8,
    quantiser: u8,
    /// Its blocks in an MCU: across, down, and the index of the first among the MCU's blocks.
    pub across: usize,
    pub down: usize,
    pub first_block: usize,
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub width: usize,
    pub height: usize,
    pub progressive: bool,
    /// The size of an MCU, in blocks of the finest component.
    pub across: usize,
    pub down: usize,
    /// The blocks of all components in one MCU.
    pub blocks: usize,
    /// The size of the image in MCUs.
    pub columns: usize,
    pub rows: usize,
    components: [Component; 4],
    count: usize,
}

impl Frame {
    fn parse(body: &[u8], progressive: bool) -> Result<Self, Error> {
        const MALFORMED: Error = Damaged("its frame header is malformed");
        let (&[precision, h1, h0, w1, w0, count], list) =
            body.split_first_chunk().ok_or(MALFORMED)?;
        let [width, height] = [[w1, w0], [h1, h0]].map(|side| u16::from_be_bytes(side).into());
        let count = usize::from(count);
        match (precision, count) {
            _ if list.len() != 3 * count || width == 0 => return Err(MALFORMED),
            _ if height == 0 => return Err(Unsupported("a JPEG that gives its height last")),
            (8, 1 | 3 | 4) => {}
            (8, _) => return Err(Unsupported("a JPEG with other than 1, 3 or 4 components")),
            (12, _) => return Err(Unsupported("a 12-bit JPEG")),
            _ => return Err(MALFORMED),
        }
        let mut components = [Component::default(); 4];
        let (mut most_across, mut most_down, mut blocks) = (1, 1, 0);
        for (component, &[id, factors, quantiser]) in components.iter_mut().zip(list.as_chunks().0)
        {
            let (across, down) = (usize::from(factors >> 4), usize::from(factors & 15));
            if !(1..=4).contains(&across) || !(1..=4).contains(&down) {
                return Err(MALFORMED);
            }
            // A lone component is never interleaved, so its factors mean nothing.
            let (across, down) = if count == 1 { (1, 1) } else { (across, down) };
            *component = Component { id, quantiser, across, down, first_block: blocks };
            (most_across, most_down) = (most_across.max(across), most_down.max(down));
            blocks += across * down;
        }
        if components[..count].iter().any(|c| most_across % c.across + most_down % c.down != 0) {
            return Err(Unsupported("a JPEG with fractional sampling ratios"));
        }
        Ok(Self {
            width,
            height,
            progressive,
            across: most_across,
            down: most_down,
            blocks,
            columns: usize::div_ceil(width, 8 * most_across),
            rows: usize::div_ceil(height, 8 * most_down),
            components,
            count,
        })
    }

    pub fn components(&self) -> &[Component] {
        &self.components[..self.count]
    }

    pub fn mcus(&self) -> usize {
        self.columns * self.rows
    }

    /// The blocks of `component` that hold pixels, across and down.
    pub fn grid(&self, component: &Component) -> (usize, usize) {
        (
            (self.width * component.across).div_ceil(8 * self.across),
            (self.height * component.down).div_ceil(8 * self.down),
        )
    }
}

/// The definitions in force. Later segments may replace them between scans.
#[derive(Clone, Copy)]
pub struct Tables<'a> {
    /// 64 bytes, or 64 big-endian pairs.
    quantisers: [Option<&'a [u8]>; 4],
    dc: [Option<CodeTable<'a>>; 4],
    ac: [Option<CodeTable<'a>>; 4],
    /// MCUs between restart markers, or 0.
    pub restart_interval: usize,
}

impl<'a> Tables<'a> {
    fn new() -> Self {
        // Motion JPEG frames leave the standard's example tables out.
        let [dc, ac] = CodeTable::examples().map(|[luma, chroma]| [luma, chroma, None, None]);
        Self { quantisers: [None; 4], dc, ac, restart_interval: 0 }
    }

    /// Applies a segment that defines tables, and ignores any other.
    pub fn define(&mut self, marker: u8, body: &'a [u8]) -> Result<(), Error> {
        match marker {
            DQT => self.define_quantisers(body).ok_or(Damaged("a quantisation table is malformed")),
            DHT => self.define_codes(body).ok_or(MALFORMED_CODES),
            DRI => {
                let bytes =
                    body.try_into().or(Err(Damaged("its restart interval is malformed")))?;
                self.restart_interval = u16::from_be_bytes(bytes).into();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn define_quantisers(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&head, rest)) = body.split_first() {
            let (values, rest) = rest.split_at_checked(if head < 16 { 64 } else { 128 })?;
            *self.quantisers.get_mut(usize::from(head & 15))? = Some(values);
            body = rest;
        }
        Some(())
    }

    fn define_codes(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&head, rest)) = body.split_first() {
            let (table, rest) = CodeTable::split(rest)?;
            let class = if head & 16 == 0 { &mut self.dc } else { &mut self.ac };
            *class.get_mut(usize::from(head & !16))? = Some(table);
            body = rest;
        }
        Some(())
    }

    /// The quantisation table of `component`, in zigzag order.
    pub fn quantiser(&self, component: &Component) -> Result<[u16; 64], Error> {
        let table = self.quantisers.get(usize::from(component.quantiser)).copied().flatten();
        let bytes = table.ok_or(Damaged("a quantisation table is missing"))?;
        Ok(match bytes.len() {
            64 => std::array::from_fn(|i| bytes[i].into()),
            _ => std::array::from_fn(|i| u16::from_be_bytes([bytes[2 * i], bytes[2 * i + 1]])),
        })
    }

    pub fn dc(&self, part: &ScanComponent) -> Result<CodeTable<'a>, Error> {
        let table = Self::usable(&self.dc, part.tables >> 4)?;
        table.has_only_sizes().then_some(table).ok_or(MALFORMED_CODES)
    }

    pub fn ac(&self, part: &ScanComponent) -> Result<CodeTable<'a>, Error> {
        Self::usable(&self.ac, part.tables & 15)
    }

    /// A table that no scan uses may be nonsense, so it is checked here and not where it is defined.
    fn usable(class: &[Option<CodeTable<'a>>; 4], number: u8) -> Result<CodeTable<'a>, Error> {
        let table = class.get(usize::from(number)).copied().flatten();
        let table = table.ok_or(Damaged("a Huffman table is missing"))?;
        table.is_prefix_code().then_some(table).ok_or(MALFORMED_CODES)
    }
}

/// A component, as a scan header lists it.
#[derive(Clone, Copy, Default)]
pub struct ScanComponent {
    pub component: usize,
    /// The numbers of its DC and AC tables, four bits each.
    pub tables: u8,
}

#[derive(Clone, Copy)]
pub struct Scan {
    parts: [ScanComponent; 4],
    count: usize,
    /// The first and last coefficient that it codes.
    pub first: usize,
    pub last: usize,
    /// Whether it adds one bit to coefficients that an earlier scan began.
    pub refines: bool,
    /// The lowest bit that it codes.
    pub shift: u32,
}

impl Scan {
    pub fn parse(body: &[u8], frame: &Frame) -> Result<Self, Error> {
        Self::read(body, frame).ok_or(Damaged("a scan header is malformed"))
    }

    fn read(body: &[u8], frame: &Frame) -> Option<Self> {
        let (&count, body) = body.split_first()?;
        let (list, &[first, last, bits]) = body.split_last_chunk()?;
        let count = usize::from(count);
        if !(1..=frame.count).contains(&count) || list.len() != 2 * count {
            return None;
        }
        let (mut parts, mut blocks) = ([ScanComponent::default(); 4], 0);
        for (i, &[id, tables]) in list.as_chunks().0.iter().enumerate() {
            // Some writers give every component the same id.
            let is_free = |c: usize| parts[..i].iter().all(|part| part.component != c);
            let component =
                (0..frame.count).find(|&c| frame.components[c].id == id && is_free(c))?;
            parts[i] = ScanComponent { component, tables };
            blocks += frame.components[component].across * frame.components[component].down;
        }
        if count > 1 && blocks > MCU_BLOCKS {
            return None;
        }
        if !frame.progressive {
            return Some(Self { parts, count, first: 0, last: 63, refines: false, shift: 0 });
        }
        let (high, low) = (bits >> 4, bits & 15);
        let is_band = if first == 0 { last == 0 } else { first <= last && last < 64 && count == 1 };
        let is_valid = is_band && low <= 13 && (high == 0 || high == low + 1);
        let (first, last) = (first.into(), last.into());
        is_valid.then_some(Self {
            parts,
            count,
            first,
            last,
            refines: high != 0,
            shift: low.into(),
        })
    }

    pub fn parts(&self) -> &[ScanComponent] {
        &self.parts[..self.count]
    }
}

/// A file, read up to the data of its first scan.
#[derive(Clone, Copy)]
pub struct Header<'a> {
    pub frame: Frame,
    pub color_space: ColorSpace,
    pub tables: Tables<'a>,
    pub scan: Scan,
    pub exif: Option<&'a [u8]>,
    /// From the first scan's data to the end of the file.
    pub data: &'a [u8],
    pub file_len: usize,
}

impl<'a> Header<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, Error> {
        Self::parse_after(Tables::new(), file)
    }

    /// Reads a file that may leave out the tables in `shared`, a stream of nothing else (B.5).
    pub fn parse_abbreviated(mut shared: &'a [u8], file: &'a [u8]) -> Result<Self, Error> {
        let mut tables = Tables::new();
        while let Some((marker, body)) = next_segment(&mut shared) {
            tables.define(marker, body)?;
        }
        Self::parse_after(Tables { restart_interval: 0, ..tables }, file)
    }

    fn parse_after(mut tables: Tables<'a>, file: &'a [u8]) -> Result<Self, Error> {
        let mut rest =
            file.strip_prefix(&[0xFF, SOI]).ok_or(Damaged("its start marker is missing"))?;
        let (mut frame, mut exif, mut jfif, mut adobe) = (None, None, false, None);
        loop {
            let (marker, body) = next_segment(&mut rest).ok_or(Error::CutShort { percent: 0 })?;
            match marker {
                SOF_BASELINE | SOF_EXTENDED | SOF_PROGRESSIVE if frame.is_some() => {
                    return Err(Damaged("it has two frame headers"));
                }
                SOF_BASELINE | SOF_EXTENDED | SOF_PROGRESSIVE => {
                    frame = Some(Frame::parse(body, marker == SOF_PROGRESSIVE)?);
                }
                APP0 => jfif |= body.len() >= 14 && body.starts_with(b"JFIF\0"),
                APP1 => exif = exif.or(body.strip_prefix(b"Exif\0\0")),
                APP14 if body.starts_with(b"Adobe") => adobe = body.get(11).copied().or(adobe),
                EOI => return Err(Error::CutShort { percent: 0 }),
                SOS => {
                    let frame = frame.ok_or(Damaged("its frame header is missing"))?;
                    let scan = Scan::parse(body, &frame)?;
                    let color_space = color_space(&frame, jfif, adobe);
                    let (data, file_len) = (rest, file.len());
                    return Ok(Self { frame, color_space, tables, scan, exif, data, file_len });
                }
                _ => unsupported_frame(marker).map_or_else(|| tables.define(marker, body), Err)?,
            }
        }
    }

    /// Whether the first scan holds the whole image.
    pub fn is_single_scan(&self) -> bool {
        !self.frame.progressive && self.scan.count == self.frame.count
    }

    /// Whether the data has at least a bit for each block. No memory is sized by the header's
    /// claims until that holds.
    pub fn is_long_enough(&self) -> bool {
        let grids = self.frame.components().iter().map(|component| self.frame.grid(component));
        grids.map(|(across, down)| across * down).sum::<usize>() / 8 <= self.data.len()
    }

    /// The MCUs in each restart interval of the first scan: all of them, if it has no restarts.
    pub fn interval(&self) -> usize {
        match self.tables.restart_interval {
            0 => self.frame.mcus(),
            interval => interval.min(self.frame.mcus()),
        }
    }
}

/// The standard leaves colour to JFIF's marker, Adobe's marker and convention, in that order.
fn color_space(frame: &Frame, jfif: bool, adobe_transform: Option<u8>) -> ColorSpace {
    let named_rgb = frame.components().iter().map(|component| component.id).eq(*b"RGB");
    match (frame.count, adobe_transform) {
        (1, _) => ColorSpace::Gray,
        (3, _) if jfif => ColorSpace::YCbCr,
        (3, Some(0)) => ColorSpace::Rgb,
        (3, None) if named_rgb => ColorSpace::Rgb,
        (3, _) => ColorSpace::YCbCr,
        (_, None | Some(0)) => ColorSpace::Cmyk,
        _ => ColorSpace::Ycck,
    }
}

/// Quotient and remainder, without a division for the usual sampling factors.
#[inline(always)]
pub fn div_rem(count: usize, factor: usize) -> (usize, usize) {
    match factor {
        1 => (count, 0),
        2 => (count / 2, count % 2),
        _ => (count / factor, count % factor),
    }
}
