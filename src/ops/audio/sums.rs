//! Reductions that vectorise. They have a fixed order, and so one result at every SIMD level.

const WIDTH: usize = 16;

/// The sum of `term` of each value.
#[inline(always)]
pub(super) fn sum(values: &[f32], term: impl Fn(f64) -> f64) -> f64 {
    let ((rows, rest), mut sums) = (values.as_chunks::<WIDTH>(), [0.0; WIDTH]);
    for row in rows {
        for (sum, &value) in sums.iter_mut().zip(row) {
            *sum += term(value.into());
        }
    }
    sums.into_iter().chain(rest.iter().map(|&value| term(value.into()))).sum()
}

/// The largest value that is not NaN.
#[inline(always)]
pub(super) fn largest(values: &[f32]) -> f32 {
    let ((rows, rest), mut largest) = (values.as_chunks::<WIDTH>(), [f32::NEG_INFINITY; WIDTH]);
    for row in rows {
        for (largest, &value) in largest.iter_mut().zip(row) {
            *largest = at_least(*largest, value);
        }
    }
    largest.iter().chain(rest).copied().fold(f32::NEG_INFINITY, at_least)
}

/// As torch's `clamp`, which keeps a NaN.
#[inline(always)]
pub(super) fn at_least(value: f32, floor: f32) -> f32 {
    if value < floor { floor } else { value }
}
