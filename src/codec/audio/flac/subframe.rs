//! One channel's block: a prediction from earlier samples, and the coded residuals.
//!
//! Sums wrap, since damage is detected only afterwards, by the frame's checksum.

use super::bits::Bits;

/// The fixed predictors' weights, from the oldest sample on.
const FIXED: [&[i64]; 5] = [&[], &[1], &[-1, 2], &[1, -3, 3], &[-1, 4, -6, 4]];

/// Fills `block` with samples of `depth` bits, unless the coding is invalid.
pub(super) fn decode(bits: &mut Bits<'_>, depth: u32, block: &mut [i64]) -> Option<()> {
    let kind = bits.unsigned(7) as usize;
    let wasted = if bits.unsigned(1) == 1 { bits.unary() + 1 } else { 0 };
    let depth = u64::from(depth).checked_sub(wasted)? as u32;
    match kind {
        0 => block.fill(bits.signed(depth)),
        1 => read_verbatim(bits, depth, block),
        8..=12 => {
            let weights = FIXED[kind - 8];
            read_verbatim(bits, depth, block.get_mut(..weights.len())?);
            read_residuals(bits, weights.len(), block)?;
            predict(weights, 0, block);
        }
        32..=63 => {
            let weights = &mut [0; 32][..kind - 31];
            read_verbatim(bits, depth, block.get_mut(..weights.len())?);
            let precision = bits.unsigned(4) as u32 + 1;
            let shift = u32::try_from(bits.signed(5)).ok()?;
            read_verbatim(bits, precision, weights);
            weights.reverse();
            read_residuals(bits, weights.len(), block)?;
            predict(weights, shift, block);
        }
        _ => return None,
    }
    if wasted > 0 {
        block.iter_mut().for_each(|sample| *sample <<= wasted);
    }
    Some(())
}

fn read_verbatim(bits: &mut Bits<'_>, depth: u32, values: &mut [i64]) {
    values.iter_mut().for_each(|value| *value = bits.signed(depth));
}

/// Reads the residuals into all of `block` but its first `order` samples.
fn read_residuals(bits: &mut Bits<'_>, order: usize, block: &mut [i64]) -> Option<()> {
    let width = *[4, 5].get(bits.unsigned(2) as usize)?;
    let parts = 1 << bits.unsigned(4);
    if !block.len().is_multiple_of(parts) {
        return None;
    }
    for (number, part) in block.chunks_exact_mut(block.len() / parts).enumerate() {
        let values = part.get_mut(if number == 0 { order } else { 0 }..)?;
        let rice_bits = bits.unsigned(width) as u32;
        if rice_bits == (1 << width) - 1 {
            let depth = bits.unsigned(5) as u32;
            read_verbatim(bits, depth, values);
        } else {
            bits.rice(rice_bits, values);
        }
    }
    Some(())
}

/// Turns residuals into samples. Each order that encoders commonly use gets an unrolled loop.
fn predict(weights: &[i64], shift: u32, block: &mut [i64]) {
    macro_rules! unrolled {
        ($($order:literal)*) => {
            match weights.len() {
                0 => {}
                $($order => predict_unrolled::<$order>(weights, shift, block),)*
                _ => add_predictions(weights, shift, block),
            }
        };
    }
    unrolled!(1 2 3 4 5 6 7 8 9 10 11 12);
}

#[inline(never)]
fn predict_unrolled<const ORDER: usize>(weights: &[i64], shift: u32, block: &mut [i64]) {
    add_predictions(&weights[..ORDER], shift, block);
}

#[inline(always)]
fn add_predictions(weights: &[i64], shift: u32, block: &mut [i64]) {
    let order = weights.len();
    // The newest sample is added last and never reloaded, since each step waits for it.
    let mut newest = block[order - 1];
    for start in 0..block.len() - order {
        let window = &mut block[start..][..=order];
        let older = weights[..order - 1].iter().zip(&*window);
        let sum = older.fold(0i64, |sum, (weight, x)| sum.wrapping_add(weight.wrapping_mul(*x)));
        let sum = sum.wrapping_add(weights[order - 1].wrapping_mul(newest));
        newest = window[order].wrapping_add(sum >> shift);
        window[order] = newest;
    }
}
