//! A Hugging Face tokenizer, read from its files and set up for the loader's threads.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value as Json;
use tokenizers::{ModelWrapper, PaddingDirection, PostProcessor, TruncationDirection};

use super::Side;
use crate::ops::arguments::require;
use crate::types::{Error, Result, json};

/// What a tokenizer that names no padding token may call one.
const USUAL_PADS: [&str; 3] = ["[PAD]", "<pad>", "<|pad|>"];

/// It neither pads nor encodes batches, which is where the library would use threads of its own.
#[derive(Debug)]
pub(super) struct Tokenizer {
    pub library: tokenizers::Tokenizer,
    pub pad_id: Option<u32>,
    pub padding_side: Side,
    truncation_side: Side,
}

/// What `transformers` keeps in `tokenizer_config.json`, which overrides the tokenizer's own file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    pad_token: Json,
    padding_side: Option<Side>,
    truncation_side: Option<Side>,
}

impl Tokenizer {
    /// From the text of a `tokenizer.json`, its path, or its folder's.
    pub fn load(source: &str) -> Result<Self> {
        if source.trim_start().starts_with('{') {
            return Self::parse(source, &Config::default());
        }
        let mut path = PathBuf::from(source);
        if path.is_dir() {
            path.push("tokenizer.json");
        }
        let beside = path.with_file_name("tokenizer_config.json");
        let config = match beside.exists() {
            true => json::parse("file", &read(&beside)?).and_then(|all| json::typed("key", &all)),
            false => Ok(Config::default()),
        };
        let config = config.map_err(|error| error.at(beside.display()))?;
        Self::parse(&read(&path)?, &config).map_err(|error| error.at(path.display()))
    }

    fn parse(text: &str, config: &Config) -> Result<Self> {
        let mut library: tokenizers::Tokenizer = text.parse().map_err(|why| {
            Error::spec(format!("it is not a Hugging Face tokenizer.json: {why}")).remedy(SAVE)
        })?;
        let mut model = library.get_model().clone();
        if matches!(&model, ModelWrapper::BPE(bpe) if bpe.dropout.is_some_and(|p| p > 0.0)) {
            return Err(Error::spec(
                "the tokenizer's dropout does not draw from the loader's seed",
            )
            .remedy("Set its model's dropout to None."));
        }
        // Its cache of words would grow by megabytes in each thread.
        model.resize_cache(0);
        library.with_model(model);

        let named = config.pad_token.as_str().or(config.pad_token["content"].as_str());
        let padding = library.get_padding();
        let pad_id = named.and_then(|token| library.token_to_id(token));
        let pad_id = pad_id.or(padding.map(|padding| padding.pad_id));
        let pad_id = pad_id.or_else(|| USUAL_PADS.iter().find_map(|pad| library.token_to_id(pad)));
        let side = |left| if left { Side::Left } else { Side::Right };
        let pads_left = padding.is_some_and(|own| matches!(own.direction, PaddingDirection::Left));
        let truncation = library.get_truncation();
        let cuts_left = truncation.is_some_and(|own| own.direction == TruncationDirection::Left);
        library.with_padding(None);
        Ok(Self {
            library,
            pad_id,
            padding_side: config.padding_side.unwrap_or(side(pads_left)),
            truncation_side: config.truncation_side.unwrap_or(side(cuts_left)),
        })
    }

    /// Makes it give `max_length` tokens at most, its special ones included.
    pub fn truncate(&mut self, max_length: Option<usize>, side: Option<Side>) -> Result<()> {
        let special =
            self.library.get_post_processor().map_or(0, |adder| adder.added_tokens(false));
        require(max_length.is_none_or(|max_length| max_length > special), || {
            format!("max_length must be more than the tokenizer's {special} special tokens")
        })?;
        let direction = match side.unwrap_or(self.truncation_side) {
            Side::Left => TruncationDirection::Left,
            Side::Right => TruncationDirection::Right,
        };
        let rule = |max_length| tokenizers::TruncationParams {
            max_length,
            direction,
            ..Default::default()
        };
        self.library.with_truncation(max_length.map(rule)).map(drop).map_err(Error::spec)
    }
}

const SAVE: &str =
    "Give the tokenizer.json that save_pretrained() writes, or the tokenizer itself.";

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|why| {
        Error::spec(format!("{} cannot be read: {why}", path.display())).remedy(SAVE)
    })
}
