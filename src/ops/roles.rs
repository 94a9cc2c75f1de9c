//! What built-in ops declare to the plan, which knows no op by its type.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;

use super::audio::roles::AudioRoles;
use super::{AxisPadding, BoxLayout, Constant, GeometricOp, Key};
use crate::storage::FileName;
use crate::sys::Scratch;
use crate::types::{Array, DType, Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Calls a visitor with an op's input for each of the dataset's first records.
pub(crate) type Examples<'e> = dyn FnMut(&mut Visit<'_>) -> Result<()> + 'e;
pub(crate) type Visit<'v> = dyn for<'a> FnMut(Value<'a>, &mut Sample<'a>) -> Result<()> + 'v;

/// The private half of an op. A user's op gets it from a wrapper, in the registry.
pub(crate) trait BuiltIn: Op + Debug {
    fn roles(&self) -> Roles<'_> {
        Roles::default()
    }

    /// An op to use instead, where it depends on the data or needs state of its own in each plan.
    fn fitted(&self, _examples: &mut Examples<'_>) -> Result<Option<Arc<dyn BuiltIn>>> {
        Ok(None)
    }

    /// All that the result depends on besides the input, or `None` if that is unknown. Override it
    /// where the `Debug` text leaves something out, or differs from run to run.
    ///
    /// It names stored values, so renaming the op's type or fields makes `cache()` start afresh.
    fn cache_key(&self) -> Option<String> {
        Some(format!("{self:?}"))
    }
}

/// What the plan must know of an op. Most ops have one or two roles.
#[derive(Clone, Copy, Default)]
pub(crate) struct Roles<'o> {
    /// It does little work itself, and mostly describes pixels. Lazy ops run first, so that a
    /// decoder knows every region that is wanted of it.
    pub lazy: bool,
    /// It is given [`Value::Missing`], which skips other ops.
    pub takes_missing: bool,
    /// It is given [`Value::Clip`], which is decoded first for other ops.
    pub takes_clips: bool,
    /// It takes several inputs, and is run even if any but the first are missing.
    pub has_optional_inputs: bool,
    /// It is given [`ValueType::Json`], whose type is inferred first for other ops.
    pub takes_json: bool,
    /// The same for [`ValueType::AnyArray`].
    pub takes_any_array: bool,
    /// The dtype that it converts to, which an input's inferred type then has.
    pub casts_to: Option<DType>,
    /// It treats each number by itself and draws nothing, so the plan may give it the numbers of many
    /// samples at once, along a new first axis.
    pub elementwise: bool,
    /// It takes each text as a whole, so the plan warns of one that is a list's JSON.
    pub takes_whole_text: bool,
    /// It puts this value in place of a missing one, and changes no other.
    pub fills: Option<&'o Constant>,
    /// It stacks several inputs. An op that `fills` right after it is moved to each of them.
    pub stacks: Option<&'o dyn Stacks>,
    /// It selects one of a value's named parts.
    pub takes_part: Option<&'o Key>,
    /// What its result stands for, if that is more than its type says.
    pub gives: Content,
    /// It moves an image's pixels, which `follow` repeats on images, masks and boxes.
    pub moves_pixels: Option<&'o dyn GeometricOp>,
    /// It reads where an image lies in the one that was decoded, which stored pixels do not say.
    pub reads_placement: bool,
    /// It crops or stretches one axis of an array, which `follow` repeats on other arrays.
    pub crops_axis: Option<&'o dyn AxisCrop>,
    /// It takes objects. The plan gives it their boxes and the parts of these names, and it says
    /// which rows every part keeps.
    pub filters_objects: Option<&'o [String]>,
    /// It takes boxes in the first layout, and gives them in the second. To normalise them, it is
    /// given the parts boxes and image.
    pub converts_boxes: Option<(BoxLayout, BoxLayout)>,
    /// It gives keypoints, of which these change places in a flip.
    pub flip_pairs: Option<&'o [(usize, usize)]>,
    /// It may drop rows, but changes no value, so labels are still the dataset's classes.
    pub keeps_values: bool,
    /// The shape of its result depends on its draws, and not only on its input's shape.
    pub draws_size: bool,
    /// It may move pixels in a way that `follow` cannot repeat.
    pub unrepeatable: bool,
    /// It only pads an axis. The plan merges a run of such ops, and one that ends a column is done
    /// as the value is stored.
    pub pads: Option<AxisPadding>,
    /// Columns that are made of its parts are padded without being asked.
    pub pads_parts: Option<&'o dyn PadsParts>,
    /// It reads the file that its input names.
    pub reads_file: Option<&'o dyn FileReader>,
    /// It decodes an image or a clip, which `flatbatch check` then reads in full.
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command reads it"))]
    pub decodes: bool,
    /// For an image decoder, whether it applies the EXIF orientation.
    pub applies_exif: Option<bool>,
    /// The mean and standard deviation with which it turns pixels into floats.
    pub normalizes: Option<(&'o [f64], &'o [f64])>,
    /// What it does with sound, or asks of it.
    pub audio: AudioRoles<'o>,
    /// The plan stores its input on disk, and on a hit skips the ops that compute it.
    pub caches: bool,
    /// It runs a user's code, of which nothing else is known.
    pub user_code: bool,
}

impl Roles<'_> {
    pub fn lazy() -> Self {
        Self { lazy: true, ..Self::default() }
    }
}

/// What a value stands for, beyond its dtype and shape. The plan carries one with each value, and
/// `follow` moves a value according to it. Of two that are declared, the later one in this list wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Content {
    #[default]
    Unknown,
    /// Left, top, right and bottom, along the last axis.
    Boxes,
    /// The x, y and visibility of each object's points: `[n, k, 3]`.
    Keypoints,
    Audio,
    /// Features of sound, with an axis of frequencies and one of frames.
    #[cfg_attr(not(feature = "audio"), allow(dead_code))]
    Spectrogram,
    Image,
    /// An image of ids, or of other stored values, which are never blended.
    Mask,
    /// Which pixels are an image's own, and not padding.
    PixelMask,
    /// A mask for each object, along the first axis.
    InstanceMasks,
}

/// An op that takes no input, and gives named parts for a whole batch. Each can be a column.
pub(crate) trait BatchOp: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    /// Checks the op's arguments.
    fn check(&self) -> Result<()>;

    /// The name and the type of each part.
    fn parts(&self) -> Vec<(String, ValueType)>;

    /// The parts for a batch of `rows` samples.
    fn apply<'a>(
        &self,
        rows: usize,
        rng: &mut Rng,
        scratch: &'a Scratch,
    ) -> Result<&'a [Array<'a>]>;
}

/// An op whose parts are rows that may want padding to the batch's longest.
pub(crate) trait PadsParts {
    fn padding_of(&self, part: &Key) -> Option<AxisPadding>;
}

/// An op that makes one array of several inputs.
pub(crate) trait Stacks {
    /// The ops that fill one of the `inputs` with its share of `value`.
    fn filling(&self, value: &Constant, input: usize, inputs: usize) -> [Arc<dyn BuiltIn>; 2];
}

/// An op that keeps a part of one axis, or stretches it.
pub(crate) trait AxisCrop: Op {
    /// The length of `value` along that axis.
    fn length_of(&self, value: Value<'_>) -> Result<usize>;
}

/// An op whose input names a file.
pub(crate) trait FileReader {
    /// A number that changes when the file does.
    fn stamp<'a>(&self, name: Value<'a>, sample: &Sample<'a>) -> Result<u64>;

    /// The file's name, so that a part of it can be read.
    fn file_name<'a>(&'a self, name: Value<'a>, sample: &Sample<'a>) -> Option<FileName<'a>>;

    /// The file's path, for a message.
    fn path<'a>(&self, name: Value<'a>, sample: &Sample<'a>) -> Option<PathBuf>;
}
