//! The ops that a spec can name, and the one place where an op is recognised by its type.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::roles::{BuiltIn, Roles};
use crate::types::{Result, ValueType, json};
use crate::{Op, Sample, Value};

const OPS: &[Entry] = &[
    // Read
    entry::<super::DecodeImage>("decode_image"),
    entry::<super::ReadFile>("read_file"),
    entry::<super::DecodeNpy>("decode_npy"),
    entry::<super::ParseJson>("parse_json"),
    entry::<super::ParseList>("parse_list"),
    entry::<super::Get>("get"),
    entry::<super::RandomChoice>("random_choice"),
    entry::<super::FillMissing>("fill_missing"),
    // Geometry
    entry::<super::Resize>("resize"),
    entry::<super::CenterCrop>("center_crop"),
    entry::<super::Crop>("crop"),
    entry::<super::Pad>("pad"),
    entry::<super::RandomCrop>("random_crop"),
    entry::<super::RandomResizedCrop>("random_resized_crop"),
    entry::<super::RandomHorizontalFlip>("random_horizontal_flip"),
    entry::<super::RandomVerticalFlip>("random_vertical_flip"),
    entry::<super::RandomRotation>("random_rotation"),
    entry::<super::RandomAffine>("random_affine"),
    entry::<super::RandomIouCrop>("random_iou_crop"),
    entry::<super::RandomPerspective>("random_perspective"),
    entry::<super::RandomResize>("random_resize"),
    entry::<super::RandomShortestSize>("random_shortest_size"),
    entry::<super::ScaleJitter>("scale_jitter"),
    entry::<super::RandomZoomOut>("random_zoom_out"),
    entry::<super::Letterbox>("letterbox"),
    entry::<super::ResizeToBucket>("resize_to_bucket"),
    entry::<super::Geometry>("geometry"),
    // Colour
    entry::<super::ColorJitter>("color_jitter"),
    entry::<super::RandomPhotometricDistort>("random_photometric_distort"),
    entry::<super::GaussianBlur>("gaussian_blur"),
    entry::<super::Grayscale>("grayscale"),
    entry::<super::RandomGrayscale>("random_grayscale"),
    entry::<super::RandomSolarize>("random_solarize"),
    entry::<super::RandomInvert>("random_invert"),
    entry::<super::RandomPosterize>("random_posterize"),
    entry::<super::RandomAutocontrast>("random_autocontrast"),
    entry::<super::RandomEqualize>("random_equalize"),
    entry::<super::RandomAdjustSharpness>("random_adjust_sharpness"),
    entry::<super::RandomErasing>("random_erasing"),
    entry::<super::RandAugment>("rand_augment"),
    entry::<super::TrivialAugmentWide>("trivial_augment_wide"),
    entry::<super::AutoAugment>("auto_augment"),
    entry::<super::TimmRandAugment>("timm_rand_augment"),
    // To floats
    entry::<super::ToFloat>("to_float"),
    entry::<super::Normalize>("normalize"),
    // Views, pairs and masks
    entry::<super::InstanceMasks>("instance_masks"),
    entry::<super::PixelMask>("pixel_mask"),
    entry::<super::PadTo>("pad_to"),
    // Objects
    entry::<super::Sanitize>("sanitize"),
    entry::<super::BoxFormat>("box_format"),
    // Audio
    #[cfg(feature = "audio")]
    entry::<super::DecodeAudio>("decode_audio"),
    #[cfg(not(feature = "audio"))]
    Entry { name: "decode_audio", make: |_| Err(left_out("audio")), rust_type: None },
    entry::<super::FixLength>("fix_length"),
    entry::<super::RandomGain>("random_gain"),
    entry::<super::GaussianNoise>("gaussian_noise"),
    entry::<super::AddNoise>("add_noise"),
    entry::<super::RandomSpeed>("random_speed"),
    #[cfg(feature = "audio")]
    entry::<super::WhisperLogMel>("whisper_log_mel"),
    #[cfg(not(feature = "audio"))]
    Entry { name: "whisper_log_mel", make: |_| Err(left_out("audio")), rust_type: None },
    #[cfg(feature = "audio")]
    entry::<super::MelSpectrogram>("mel_spectrogram"),
    #[cfg(not(feature = "audio"))]
    Entry { name: "mel_spectrogram", make: |_| Err(left_out("audio")), rust_type: None },
    #[cfg(feature = "audio")]
    entry::<super::KaldiFbank>("kaldi_fbank"),
    #[cfg(not(feature = "audio"))]
    Entry { name: "kaldi_fbank", make: |_| Err(left_out("audio")), rust_type: None },
    entry::<super::AmplitudeToDb>("amplitude_to_db"),
    entry::<super::SpecAugment>("spec_augment"),
    // Text
    entry::<super::Replace>("replace"),
    entry::<super::Lower>("lower"),
    entry::<super::EncodeUtf8>("encode_utf8"),
    entry::<super::Lookup>("lookup"),
    entry::<super::Hash>("hash"),
    #[cfg(feature = "tokenizers")]
    entry::<super::Tokenize>("tokenize"),
    #[cfg(not(feature = "tokenizers"))]
    Entry { name: "tokenize", make: |_| Err(left_out("tokenizers")), rust_type: None },
    // Arrays
    entry::<super::Cast>("cast"),
    entry::<super::Features>("features"),
    entry::<super::Standardize>("standardize"),
    entry::<super::Shape>("shape"),
    entry::<super::Slice>("slice"),
    entry::<super::MultiHot>("multi_hot"),
    entry::<super::RandomReplace>("random_replace"),
    // Cache
    entry::<super::Cache>("cache"),
];

/// The batch op that a spec's entry can start from, under the key of its name.
pub(crate) type BatchOpArguments = super::BlockMask;

struct Entry {
    name: &'static str,
    /// Makes the op from its arguments.
    make: fn(&serde_json::Value) -> Result<Arc<dyn BuiltIn>>,
    /// `None` for an op that this build lacks.
    rust_type: Option<(fn() -> TypeId, Downcast)>,
}

type Downcast = fn(Arc<dyn Any + Send + Sync>) -> Arc<dyn BuiltIn>;

const fn entry<T: BuiltIn + DeserializeOwned>(name: &'static str) -> Entry {
    let downcast: Downcast = |op| op.downcast::<T>().expect("its type was looked up");
    Entry {
        name,
        make: |arguments| Ok(Arc::new(json::typed::<T>("argument", arguments)?)),
        rust_type: Some((TypeId::of::<T>, downcast)),
    }
}

#[cfg(not(all(feature = "audio", feature = "tokenizers")))]
fn left_out(feature: &str) -> crate::Error {
    crate::Error::spec("this build of flatbatch lacks the op")
        .remedy(format!("Build it with the {feature:?} feature."))
}

pub(crate) fn names<'n>() -> impl Iterator<Item = &'n str> + Clone {
    OPS.iter().map(|entry| entry.name)
}

/// The arguments of the op of that name that may be expressions, which become its further inputs.
pub(crate) fn expression_arguments(name: &str) -> &'static [&'static str] {
    match name {
        "decode_audio" => &["offset", "duration"],
        "add_noise" => &["noise"],
        _ => &[],
    }
}

/// The op of that name with these arguments, unless there is no such name.
pub(crate) fn make(name: &str, arguments: &serde_json::Value) -> Option<Result<Arc<dyn BuiltIn>>> {
    OPS.iter().find(|entry| entry.name == name).map(|entry| (entry.make)(arguments))
}

pub(super) fn name_of(wanted: TypeId) -> Option<&'static str> {
    find(wanted).map(|(name, _)| name)
}

/// An op from the public API, as the plan takes it: a built-in one as it is, and any other wrapped.
pub(crate) fn adopt(op: Arc<dyn Op>) -> Arc<dyn BuiltIn> {
    match find((&*op as &dyn Any).type_id()) {
        Some((_, downcast)) => downcast(op),
        None => match (Arc::clone(&op) as Arc<dyn Any + Send + Sync>).downcast::<UserOp>() {
            Ok(wrapped) => wrapped,
            Err(_) => Arc::new(UserOp { op, version: None }),
        },
    }
}

fn find(wanted: TypeId) -> Option<(&'static str, Downcast)> {
    OPS.iter().find_map(|entry| {
        let (type_id, downcast) = entry.rust_type?;
        (type_id() == wanted).then_some((entry.name, downcast))
    })
}

pub(crate) struct UserOp {
    pub op: Arc<dyn Op>,
    /// All that its result depends on besides the input, if the user has promised that.
    pub version: Option<String>,
}

impl Op for UserOp {
    fn output(&self, input: &ValueType) -> Result<ValueType> {
        self.op.output(input)
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        self.op.apply(value, sample)
    }

    fn is_random(&self) -> bool {
        self.op.is_random()
    }

    fn name(&self) -> String {
        self.op.name()
    }
}

impl BuiltIn for UserOp {
    fn roles(&self) -> Roles<'_> {
        Roles { user_code: true, ..Roles::default() }
    }

    fn cache_key(&self) -> Option<String> {
        self.version.clone()
    }
}

impl fmt::Debug for UserOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}
