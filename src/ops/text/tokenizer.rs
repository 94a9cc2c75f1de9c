//! A Hugging Face tokenizer, read from its files and set up for the loader's threads.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value as Json;
use tokenizers::{ModelWrapper, PaddingDirection, TruncationDirection};

use super::Side;
use super::encoder::Encoder;
use crate::types::{Error, Result, json};

/// What a tokenizer that names no padding token may call one.
const COMMON_PAD_TOKENS: [&str; 3] = ["[PAD]", "<pad>", "<|pad|>"];

/// It neither pads nor encodes batches, which is where the library would use threads of its own.
#[derive(Debug)]
pub(super) struct Tokenizer {
    pub encoder: Encoder,
    pub pad_id: Option<u32>,
    pub padding_side: Side,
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
    /// From the text of a `tokenizer.json`, its path, or its folder's. No more than `max_length`
    /// tokens of a text will be wanted.
    pub fn load(
        source: &str,
        max_length: Option<usize>,
        truncation_side: Option<Side>,
    ) -> Result<Self> {
        let (mut library, config) = open(source)?;
        let named = config.pad_token.as_str().or(config.pad_token["content"].as_str());
        let padding = library.get_padding();
        let pad_id = named.and_then(|token| library.token_to_id(token));
        let pad_id = pad_id.or(padding.map(|padding| padding.pad_id));
        let pad_id =
            pad_id.or_else(|| COMMON_PAD_TOKENS.iter().find_map(|pad| library.token_to_id(pad)));
        let side = |left| if left { Side::Left } else { Side::Right };
        let pads_left = padding.is_some_and(|own| matches!(own.direction, PaddingDirection::Left));
        let truncation = library.get_truncation();
        let cuts_left = truncation.is_some_and(|own| own.direction == TruncationDirection::Left);
        let truncation_side = truncation_side.or(config.truncation_side).unwrap_or(side(cuts_left));
        library.with_padding(None);
        library.with_truncation(None).map_err(Error::spec)?;
        let padding_side = config.padding_side.unwrap_or(side(pads_left));
        let encoder = Encoder::new(library, max_length, truncation_side == Side::Left);
        Ok(Self { encoder, pad_id, padding_side })
    }
}

fn open(source: &str) -> Result<(tokenizers::Tokenizer, Config)> {
    if source.trim_start().starts_with('{') {
        return Ok((parse(source)?, Config::default()));
    }
    let mut path = PathBuf::from(source);
    if path.is_dir() {
        path.push("tokenizer.json");
    }
    let config_path = path.with_file_name("tokenizer_config.json");
    let config = match config_path.exists() {
        true => json::parse("file", &read(&config_path)?).and_then(|all| json::typed("key", &all)),
        false => Ok(Config::default()),
    };
    let config = config.map_err(|error| error.at(config_path.display()))?;
    let library = parse(&read(&path)?).map_err(|error| error.at(path.display()))?;
    Ok((library, config))
}

fn parse(text: &str) -> Result<tokenizers::Tokenizer> {
    let mut library: tokenizers::Tokenizer = text.parse().map_err(|why| {
        Error::spec(format!("it is not a Hugging Face tokenizer.json: {why}")).remedy(SAVE_REMEDY)
    })?;
    let mut model = library.get_model().clone();
    if matches!(&model, ModelWrapper::BPE(bpe) if bpe.dropout.is_some_and(|p| p > 0.0)) {
        return Err(Error::spec("the tokenizer's dropout does not draw from the loader's seed")
            .remedy("Set its model's dropout to None."));
    }
    // Its cache of words would grow by megabytes in each thread.
    model.resize_cache(0);
    library.with_model(model);
    Ok(library)
}

const SAVE_REMEDY: &str =
    "Give the tokenizer.json that save_pretrained() writes, or the tokenizer itself.";

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|why| {
        Error::spec(format!("{} cannot be read: {why}", path.display())).remedy(SAVE_REMEDY)
    })
}
