//! Changes that map each level of a plane to another. The arithmetic is Pillow's.

/// Inverts the levels from `threshold` up.
#[inline(always)]
pub(super) fn solarize(levels: &mut [u8], threshold: u8) {
    for level in levels {
        *level = if *level < threshold { *level } else { !*level };
    }
}

/// Adds `amount`, which is at most 128, to the levels under 128.
#[inline(always)]
pub(super) fn raise_dark(levels: &mut [u8], amount: u8) {
    for level in levels {
        *level += if *level < 128 { amount } else { 0 };
    }
}

/// Keeps the upper `bits` of each level.
#[inline(always)]
pub(super) fn posterize(levels: &mut [u8], bits: u8) {
    let kept = (0xff00u16 >> bits) as u8;
    levels.iter_mut().for_each(|level| *level &= kept);
}

/// Stretches a plane's levels from black to white.
#[inline(always)]
pub(super) fn autocontrast(plane: &mut [u8]) {
    let (min, max) = plane.iter().fold((255, 0), |(a, b), &level| (level.min(a), level.max(b)));
    if min < max && (min, max) != (0, 255) {
        let scale = 255.0 / f64::from(max - min);
        let offset = -f64::from(min) * scale;
        look_up(plane, &std::array::from_fn(|level| (level as f64 * scale + offset) as u8));
    }
}

/// Flattens a plane's histogram.
pub(super) fn equalize(plane: &mut [u8]) {
    // Neighbours often have the same level. With one histogram, each count would wait for the last.
    let mut tables = [[0usize; 256]; 4];
    let (fours, rest) = plane.as_chunks::<4>();
    for four in fours {
        tables.iter_mut().zip(four).for_each(|(table, &level)| table[usize::from(level)] += 1);
    }
    rest.iter().for_each(|&level| tables[0][usize::from(level)] += 1);
    let counts: [usize; 256] = std::array::from_fn(|level| tables.iter().map(|t| t[level]).sum());

    let brightest = counts.iter().rfind(|&&count| count > 0).unwrap_or(&0);
    let step = (plane.len() - brightest) / 255;
    if step > 0 {
        let mut darker = step / 2;
        let table = counts.map(|count| {
            let level = (darker / step).min(255);
            darker += count;
            level as u8
        });
        look_up(plane, &table);
    }
}

fn look_up(levels: &mut [u8], table: &[u8; 256]) {
    levels.iter_mut().for_each(|level| *level = table[usize::from(*level)]);
}
