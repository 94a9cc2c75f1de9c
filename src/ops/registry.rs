//! The ops that a spec can name.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::op::{Op, snake_name};
use crate::types::{Result, json};

/// Makes an op from its arguments.
pub(crate) type Maker = fn(&serde_json::Value) -> Result<Arc<dyn Op>>;

/// Gives an op's `Debug` text, if it is of one type.
type Describer = fn(&dyn Any) -> Option<String>;

/// Each built-in op, by name.
pub(crate) fn built_in() -> Vec<(String, Maker)> {
    entries().into_iter().map(|(name, maker, _)| (name, maker)).collect()
}

/// All that the result of `op` depends on besides its input, unless it is random or a user's own.
pub(crate) fn recipe(op: &dyn Op) -> Option<String> {
    let described = || entries().into_iter().find_map(|(.., describe)| describe(op));
    if op.is_random() { None } else { op.recipe().or_else(described) }
}

/// Whether a spec can name `op`.
pub(crate) fn is_built_in(op: &dyn Op) -> bool {
    entries().into_iter().any(|(.., describe)| describe(op).is_some())
}

fn entries() -> Vec<(String, Maker, Describer)> {
    vec![
        // Read
        entry::<super::DecodeImage>(),
        entry::<super::ReadFile>(),
        entry::<super::DecodeNpy>(),
        entry::<super::ParseJson>(),
        entry::<super::ParseList>(),
        entry::<super::Get>(),
        entry::<super::FillMissing>(),
        // Geometry
        entry::<super::Resize>(),
        entry::<super::CenterCrop>(),
        entry::<super::Crop>(),
        entry::<super::Pad>(),
        entry::<super::RandomCrop>(),
        entry::<super::RandomResizedCrop>(),
        entry::<super::RandomHorizontalFlip>(),
        entry::<super::RandomVerticalFlip>(),
        entry::<super::RandomRotation>(),
        entry::<super::RandomAffine>(),
        // Colour
        entry::<super::ColorJitter>(),
        entry::<super::GaussianBlur>(),
        entry::<super::Grayscale>(),
        entry::<super::RandomGrayscale>(),
        entry::<super::RandomSolarize>(),
        entry::<super::RandomErasing>(),
        entry::<super::RandAugment>(),
        entry::<super::TrivialAugmentWide>(),
        // To floats
        entry::<super::ToFloat>(),
        entry::<super::Normalize>(),
        // Views, pairs and masks
        entry::<super::InstanceMasks>(),
        entry::<super::PixelMask>(),
        entry::<super::PadTo>(),
        // Audio
        #[cfg(feature = "audio")]
        entry::<super::DecodeAudio>(),
        #[cfg(not(feature = "audio"))]
        ("decode_audio".to_owned(), |_| Err(left_out("audio")), |_| None),
        entry::<super::FixLength>(),
        entry::<super::RandomGain>(),
        entry::<super::GaussianNoise>(),
        // Text
        entry::<super::Replace>(),
        entry::<super::Lower>(),
        entry::<super::EncodeUtf8>(),
        entry::<super::Lookup>(),
        #[cfg(feature = "tokenizers")]
        entry::<super::Tokenize>(),
        #[cfg(not(feature = "tokenizers"))]
        ("tokenize".to_owned(), |_| Err(left_out("tokenizers")), |_| None),
        // Arrays
        entry::<super::Cast>(),
        entry::<super::Shape>(),
        entry::<super::MultiHot>(),
        entry::<super::RandomReplace>(),
        // Cache
        entry::<super::Cache>(),
    ]
}

fn entry<T: Op + DeserializeOwned + Debug>() -> (String, Maker, Describer) {
    let describe: Describer = |op| Some(format!("{:?}", op.downcast_ref::<T>()?));
    (
        snake_name::<T>(),
        |arguments| Ok(Arc::new(json::typed::<T>("argument", arguments)?)),
        describe,
    )
}

#[cfg(not(all(feature = "audio", feature = "tokenizers")))]
fn left_out(feature: &str) -> crate::Error {
    crate::Error::spec("this build of flatbatch lacks the op")
        .remedy(format!("Build it with the {feature:?} feature."))
}
