//! Lazy audio, which is decoded once it is known how much of it is needed.

use std::fmt::Debug;

use crate::types::{Array, Result};

/// Stands for a float32 array of `[channels, samples]`. Only an op that
/// has the role `takes_clips` ever sees one; all others get the array.
pub trait Clip: Debug {
    /// The samples in each channel.
    fn length(&self) -> usize;

    /// The number of channels.
    fn channels(&self) -> usize;

    /// The sample rate, in Hz.
    fn rate(&self) -> u32;

    /// All of it. It is decoded once, however often this is called.
    fn whole(&self) -> Result<Array<'_>>;

    /// `len` samples of each channel from `start` on, with zeros past the end.
    fn part(&self, start: usize, len: usize) -> Result<Array<'_>>;

    /// Reads what decoding a segment takes, where that is still in storage.
    fn read_ahead(&self) -> Result<()>;

    /// Fails unless it has the channels that the plan declares, which later ops rely on.
    fn check_channels(&self) -> Result<()>;
}
