//! What audio ops declare to the plan, besides their other [roles](crate::ops::roles::Roles).

use std::sync::Arc;

use crate::ops::roles::{BuiltIn, Examples};
use crate::types::Result;

#[derive(Clone, Copy, Default)]
pub(crate) struct AudioRoles<'o> {
    /// It turns a file into a clip.
    pub decoder: Option<&'o dyn AudioDecoder>,
    /// The sample rate that its input must have.
    pub takes_rate: Option<u32>,
    /// It mixes a part of its second input into its first, so the two must have one rate.
    pub mixes: bool,
    /// It gives `[frames, bins]`, where other features are `[bins, frames]`.
    pub time_first: bool,
    /// It treats time and frequency differently, and has not been told which axis is which.
    pub masks_time: Option<&'o dyn MasksTime>,
}

impl AudioRoles<'_> {
    pub fn decodes_segment(&self) -> bool {
        self.decoder.is_some_and(AudioDecoder::decodes_segment)
    }
}

pub(crate) trait AudioDecoder {
    /// The rate of all its clips, unless each has its file's own.
    fn rate(&self) -> Option<u32>;

    /// The rate of the first of these files that can be opened.
    fn first_rate(&self, examples: &mut Examples<'_>) -> Result<Option<u32>>;

    /// The same op, for which a file of another rate is a bad record.
    fn expecting(&self, rate: u32) -> Arc<dyn BuiltIn>;

    /// Whether it has an offset or a duration.
    fn decodes_segment(&self) -> bool;
}

pub(crate) trait MasksTime {
    /// The same op, for `[frames, bins]`.
    fn with_time_first(&self) -> Arc<dyn BuiltIn>;
}
