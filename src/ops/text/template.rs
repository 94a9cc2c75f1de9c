//! Where a tokenizer puts its special tokens around one text or a pair, and how a pair is cut.

use tokenizers::{Encoding, PostProcessor, Token, Tokenizer};

use crate::types::{Error, Result};

/// Each token of a row, with its type id. A whole text is one entry.
#[derive(Debug)]
pub(super) struct Template(Vec<(Piece, u32)>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Piece {
    Special(u32),
    /// The first text or the second.
    Text(usize),
}

impl Template {
    /// Runs the tokenizer's post-processor on one token for each of one or two `texts`.
    pub fn new(library: &Tokenizer, texts: usize, add_special_tokens: bool) -> Result<Self> {
        let marker = |text: usize| {
            let token = Token::new(u32::MAX - text as u32, "a".into(), (0, 1));
            Encoding::from_tokens(vec![token], text as u32)
        };
        let row = match library.get_post_processor() {
            Some(processor) => processor
                .process(marker(0), (texts == 2).then(|| marker(1)), add_special_tokens)
                .map_err(Error::spec)?,
            None => Encoding::merge((0..texts).map(marker), false),
        };
        let piece = |&id: &u32| match (u32::MAX - id) as usize {
            text if text < texts => Piece::Text(text),
            _ => Piece::Special(id),
        };
        let pieces = row.get_ids().iter().map(piece);
        for (text, name) in ["$A", "$B"].into_iter().enumerate().take(texts) {
            if pieces.clone().filter(|&piece| piece == Piece::Text(text)).count() != 1 {
                let cause = "the tokenizer's template does not hold the text exactly once";
                return Err(
                    Error::spec(cause).remedy(format!("Give its post_processor one {name}."))
                );
            }
        }
        Ok(Self(pieces.zip(row.get_type_ids().iter().copied()).collect()))
    }

    pub fn special_tokens(&self) -> usize {
        self.0.iter().filter(|(piece, _)| matches!(piece, Piece::Special(_))).count()
    }

    /// The id and the type id of each token of a row.
    pub fn fill<'t>(&'t self, texts: [&'t [u32]; 2]) -> impl Iterator<Item = (u32, u32)> {
        self.0.iter().flat_map(move |(piece, type_id)| {
            let ids = match piece {
                Piece::Special(id) => std::slice::from_ref(id),
                Piece::Text(text) => texts[*text],
            };
            ids.iter().map(move |&id| (id, *type_id))
        })
    }
}

/// How many tokens each text of a pair keeps if `room` are left for both, as in Hugging Face's
/// `longest_first`: the longer is cut first, and gets the odd token if both are.
pub(super) fn share(room: usize, [first, second]: [usize; 2]) -> [usize; 2] {
    let shorter = first.min(second).min(room / 2);
    let longer = first.max(second).min(room - shorter);
    if first > second { [longer, shorter] } else { [shorter, longer] }
}
