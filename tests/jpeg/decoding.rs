//! The decoder, driven as the loader drives it.

use std::cell::RefCell;

use flatbatch::Scratch;
use flatbatch::internals::Simd;
use flatbatch::internals::jpeg::{Error, Jpeg, Request};

/// A seeded source of numbers (SplitMix64).
pub struct Draw(pub u64);

impl Draw {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ mixed >> 31) % limit as u64) as usize
    }

    /// x, y, width and height. Each edge is the image's own one time in four.
    pub fn rectangle(&mut self, width: u32, height: u32) -> [u32; 4] {
        let [(x, width), (y, height)] = [width, height].map(|side| {
            let mut inset =
                |room: u32| if self.below(4) == 0 { 0 } else { self.below(room as usize) as u32 };
            let start = inset(side);
            (start, side - start - inset(side - start))
        });
        [x, y, width, height]
    }
}

#[derive(Debug, PartialEq)]
pub struct Decoded {
    /// Plane after plane.
    pub pixels: Vec<u8>,
    pub checkpoints: Option<Vec<u8>>,
}

pub fn request(
    [x, y, width, height]: [u32; 4],
    checkpoints: Option<&[u8]>,
    simd: Simd,
) -> Request<'_> {
    Request { x, y, width, height, reduction: 1, checkpoints, simd }
}

/// Every level, in turn with the checkpoints and without.
pub fn ways(checkpoints: Option<&[u8]>) -> impl Iterator<Item = (Simd, Option<&[u8]>)> {
    Simd::levels().zip([checkpoints, None].into_iter().cycle())
}

pub fn size(file: &[u8]) -> Result<(u32, u32), Error> {
    Jpeg::parse(file, &Scratch::default()).map(|jpeg| (jpeg.width(), jpeg.height()))
}

/// As in a loader, it finds the tables and the bytes that the thread's last file has left.
pub fn decode(file: &[u8], request: &Request<'_>) -> Result<Decoded, Error> {
    thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
    SCRATCH.with_borrow_mut(|scratch| {
        scratch.reset();
        decode_in(scratch, file, request)
    })
}

/// Also checks what a strip promises.
pub fn decode_in(scratch: &Scratch, file: &[u8], request: &Request<'_>) -> Result<Decoded, Error> {
    let (mut planes, mut rows) = ([const { Vec::new() }; 4], 0);
    let width = request.width as usize;
    let checkpoints = Jpeg::parse(file, scratch)?.decode(request, scratch, &mut |strip| {
        assert!(strip.first_row == rows && strip.rows > 0);
        rows += strip.rows;
        for (all, plane) in
            planes.iter_mut().zip(strip.planes).filter(|(_, plane)| !plane.is_empty())
        {
            assert!(plane.len() >= (strip.rows - 1) * strip.stride + width + 32);
            (0..strip.rows).for_each(|row| all.extend(&plane[row * strip.stride..][..width]));
        }
    })?;
    assert_eq!(rows, request.height as usize);
    Ok(Decoded { pixels: planes.concat(), checkpoints: checkpoints.map(<[u8]>::to_vec) })
}

pub fn decode_whole(file: &[u8]) -> Result<Decoded, Error> {
    let (width, height) = size(file)?;
    decode(file, &request([0, 0, width, height], None, Simd::best()))
}

/// Where the first `marker` is, in a generated file.
pub fn find(file: &[u8], marker: u8) -> Option<usize> {
    file.windows(2).position(|pair| pair == [0xFF, marker])
}

/// The bytes of the first segment with `marker`, in a generated file.
pub fn segment(file: &[u8], marker: u8) -> Option<std::ops::Range<usize>> {
    let at = find(file, marker)?;
    Some(at..at + 2 + usize::from(u16::from_be_bytes([file[at + 2], file[at + 3]])))
}
