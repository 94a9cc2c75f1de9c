//! A clip that is padded at both ends, without a copy.

use serde::Deserialize;

/// What lies beyond the ends of a clip, as in torch's `pad`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SignalPadding {
    /// Its mirror image, without the last sample.
    #[default]
    Reflect,
    /// Zeros.
    Constant,
    /// The last sample.
    Replicate,
    /// The other end.
    Circular,
    /// Its mirror image, with the last sample.
    Symmetric,
}

/// `samples`, after `zeros_before` zeros and before as many more as make `length`. Beyond that lies
/// the padding.
pub(super) struct Signal<'s> {
    pub samples: &'s [f32],
    pub zeros_before: usize,
    pub length: usize,
    pub padding: SignalPadding,
}

impl<'s> Signal<'s> {
    /// The samples from `start` on. They are put in `spare` if some are padding.
    #[inline]
    pub fn frame<'f>(&self, start: isize, spare: &'f mut [f32]) -> &'f [f32]
    where
        's: 'f,
    {
        let first = usize::try_from(start - self.zeros_before as isize).ok();
        first.and_then(|first| self.samples.get(first..first + spare.len())).unwrap_or_else(|| {
            (start..).zip(&mut *spare).for_each(|(position, to)| *to = self.at(position));
            spare
        })
    }

    fn at(&self, position: isize) -> f32 {
        let length = self.length as isize;
        let inside = match self.padding {
            _ if (0..length).contains(&position) => position,
            SignalPadding::Constant => return 0.0,
            SignalPadding::Replicate => position.min(length - 1).max(0),
            SignalPadding::Circular => position.rem_euclid(length.max(1)),
            SignalPadding::Reflect if position < 0 => -position,
            SignalPadding::Reflect => 2 * length - 2 - position,
            SignalPadding::Symmetric if position < 0 => -1 - position,
            SignalPadding::Symmetric => 2 * length - 1 - position,
        };
        let own = usize::try_from(inside - self.zeros_before as isize).ok();
        own.and_then(|own| self.samples.get(own)).copied().unwrap_or(0.0)
    }
}
