//! Pixels as decoders give them: [`planes`] in memory, and the [`picture`] that reads a region of
//! them on demand.

pub(crate) mod alpha;
pub(crate) mod layers;
pub(crate) mod picture;
pub(crate) mod planes;
pub(crate) mod sample_value;
pub(crate) mod tiles;

/// No side of an image may be longer, which keeps all sums and products of sides in range.
pub(crate) const LONGEST_SIDE: u32 = 1 << 28;

/// Calls a function that is generic over the bytes in a sample: 1, 2, 4 or 8.
macro_rules! by_depth {
    ($depth:expr, $function:ident($($argument:expr),*)) => {
        match $depth {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            _ => $function::<8>($($argument),*),
        }
    };
}
pub(crate) use by_depth;

/// Pillow's `(19595 red + 38470 green + 7471 blue) / 65536`, rounded. Each weight is split into two
/// bytes, so that loops over it vectorise in 16 bits.
#[inline(always)]
pub(crate) fn luma(red: u8, green: u8, blue: u8) -> u8 {
    let (red, green, blue) = (u16::from(red), u16::from(green), u16::from(blue));
    let low = 139 * red + 70 * green + 47 * blue;
    ((76 * red + 150 * green + 29 * blue + (low >> 8) + 128) >> 8) as u8
}
