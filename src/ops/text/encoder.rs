//! From a text to its token ids, within the memory limit.
//!
//! The library's stages are called one by one, since its own `encode` keeps hundreds of bytes for
//! every token. Of a long text that is truncated, only a window at the kept end is tokenised. The
//! words next to the window's cut are left out, so the tokens are those that the whole text gives.

use std::collections::HashSet;

use tokenizers::{
    Model, ModelWrapper, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer, Token,
    Tokenizer,
};

use crate::sys::Scratch;
use crate::types::{Error, Result};

/// The heap that normalising and splitting take for each byte, and for each place where a word may
/// end. The model takes the third for each byte of the longest word. All three were measured.
const HEAP_PER_BYTE: usize = 112;
const HEAP_PER_BREAK: usize = 352;
const HEAP_PER_WORD_BYTE: usize = 192;
/// How far a cut can change the words beside it, in bytes.
const CUT_MARGIN: usize = 256;
/// The first window has this many bytes for each token that is wanted.
const BYTES_PER_TOKEN: usize = 8;

#[derive(Debug)]
pub(super) struct Encoder {
    pub library: Tokenizer,
    /// No more tokens of a text than this are wanted.
    max_tokens: Option<usize>,
    /// Truncation cuts the start.
    pub keeps_end: bool,
    /// [`CUT_MARGIN`] and the longest added token, or `None` if a cut can change words at any distance.
    cut_margin: Option<usize>,
    /// Whether it ends words between two letters.
    splits_letters: bool,
    /// For BPE that takes a whole text as one word: the letters that are neighbours in some token.
    neighbours: Option<HashSet<[char; 2]>>,
}

impl Encoder {
    pub fn new(library: Tokenizer, max_tokens: Option<usize>, keeps_end: bool) -> Self {
        let rules = serde_json::json!([library.get_normalizer(), library.get_pre_tokenizer()]);
        let rules = rules.to_string();
        let is_local = ![".*", ".+", "FixedLength"].iter().any(|rule| rules.contains(rule));
        let added = library.get_added_vocabulary().get_vocab().keys().map(String::len).max();
        let count_words = |text| split(&library, text).map_or(1, |split| words(&split).len());
        let is_one_word = count_words("one word") == 1;
        Self {
            max_tokens,
            keeps_end,
            cut_margin: is_local.then(|| CUT_MARGIN + 2 * added.unwrap_or(0)),
            splits_letters: count_words("abcdEFGHabcdEFGH") > 2,
            neighbours: (is_one_word && max_tokens.is_some())
                .then(|| neighbours(&library))
                .flatten(),
            library,
        }
    }

    /// The first `count` of `ids`, or the last if truncation cuts the start.
    pub fn cut<'i>(&self, ids: &'i [u32], count: usize) -> &'i [u32] {
        let count = count.min(ids.len());
        if self.keeps_end { &ids[ids.len() - count..] } else { &ids[..count] }
    }

    /// How many tokens the whole text has.
    pub fn count(&self, text: &str, scratch: &Scratch) -> Result<usize> {
        Ok(self.ids(text, 0, usize::MAX, scratch)?.len())
    }

    /// The ids of the text's own tokens, truncated.
    pub fn encode<'a>(&self, text: &str, scratch: &'a Scratch) -> Result<&'a [u32]> {
        if let Some((max_tokens, cut_margin)) = self.max_tokens.zip(self.cut_margin) {
            let mut size =
                max_tokens.saturating_mul(BYTES_PER_TOKEN).saturating_add(8 * cut_margin);
            while size < text.len() / 2
                && let Some(window) = self.window(text, size)
            {
                let ids = self.ids(window, cut_margin, max_tokens, scratch)?;
                if ids.len() == max_tokens {
                    return Ok(ids);
                }
                size = window.len().saturating_mul(2);
            }
        }
        self.ids(text, 0, self.max_tokens.unwrap_or(usize::MAX), scratch)
    }

    /// At least `size` bytes at the kept end. The cut follows a run of letters and digits, since
    /// rules that count within a run, as in groups of three digits, start afresh there.
    fn window<'t>(&self, text: &'t str, size: usize) -> Option<&'t str> {
        let is_cut = |&at: &usize| {
            text.is_char_boundary(at)
                && text[..at].ends_with(char::is_alphanumeric)
                && !text[at..].starts_with(char::is_alphanumeric)
        };
        match self.keeps_end {
            true => (1..text.len() - size).rev().find(is_cut).map(|at| &text[at..]),
            false => (size..text.len()).find(is_cut).map(|at| &text[..at]),
        }
    }

    /// The kept tokens of `text`, without those in the `unreliable` bytes at its other end.
    fn ids<'a>(
        &self,
        text: &str,
        unreliable: usize,
        max_tokens: usize,
        scratch: &'a Scratch,
    ) -> Result<&'a [u32]> {
        // The claims are dropped last, when the memory that they stand for has been freed.
        let _for_words = scratch.reserve(self.heap_for(text))?;
        let mut for_model = None;
        let split = split(&self.library, text)?;
        let mut words = words(&split);
        if self.keeps_end {
            words.reverse();
        }
        self.drop_unreliable(&mut words, unreliable);
        let longest = words.iter().map(|(word, _)| word.len()).max().unwrap_or(0);
        for_model.replace(scratch.reserve(longest.saturating_mul(HEAP_PER_WORD_BYTE))?);

        let mut ids = Vec::new();
        let model = self.library.get_model();
        for (word, added) in words {
            let (first, id) = (ids.len(), |token: &Token| token.id);
            match added {
                Some(tokens) => ids.extend(tokens.iter().map(id)),
                None => ids.extend(model.tokenize(word).map_err(failed)?.iter().map(id)),
            }
            if self.keeps_end {
                ids[first..].reverse();
            }
            if ids.len() >= max_tokens {
                break;
            }
        }
        ids.truncate(max_tokens);
        if self.keeps_end {
            ids.reverse();
        }
        Ok(scratch.copy(&ids)?)
    }

    /// Drops the words in the last `unreliable` bytes, but for a part that no merge can join to them.
    fn drop_unreliable(&self, words: &mut Vec<Word<'_>>, mut unreliable: usize) {
        while unreliable > 0
            && let Some((word, added)) = words.pop()
        {
            if added.is_none() && word.len() > unreliable + CUT_MARGIN {
                words.extend(self.reliable_part(word, unreliable).map(|part| (part, None)));
            }
            unreliable = unreliable.saturating_sub(word.len());
        }
    }

    /// A long word, cut between two letters that no token holds side by side.
    fn reliable_part<'w>(&self, word: &'w str, unreliable: usize) -> Option<&'w str> {
        let neighbours = self.neighbours.as_ref()?;
        // Unknown letters may be fused into one token.
        let is_known = |letter: char| {
            self.library.get_model().token_to_id(letter.encode_utf8(&mut [0; 4])).is_some()
        };
        let is_apart = |&at: &usize| {
            let (left, right) = word.split_at_checked(at).unwrap_or_default();
            let pair = left.chars().next_back().zip(right.chars().next());
            pair.is_some_and(|(a, b)| !neighbours.contains(&[a, b]) && is_known(a) && is_known(b))
        };
        match self.keeps_end {
            true => (unreliable..word.len() - CUT_MARGIN).find(is_apart).map(|at| &word[at..]),
            false => {
                (CUT_MARGIN..word.len() - unreliable).rev().find(is_apart).map(|at| &word[..at])
            }
        }
    }

    fn heap_for(&self, text: &str) -> usize {
        let is_letter = |byte: u8| byte.is_ascii_alphabetic() && !self.splits_letters;
        let may_break = |pair: &&[u8; 2]| !(is_letter(pair[0]) && is_letter(pair[1]));
        let starts_letter = |pair: &&[u8; 2]| !(0x80..0xc0).contains(&pair[1]);
        let breaks =
            text.as_bytes().array_windows().filter(starts_letter).filter(may_break).count();
        text.len().saturating_mul(HEAP_PER_BYTE).saturating_add(breaks * HEAP_PER_BREAK)
    }
}

/// A word's text, and its tokens if it is an added token.
type Word<'w> = (&'w str, Option<&'w [Token]>);

fn split(library: &Tokenizer, text: &str) -> Result<PreTokenizedString> {
    let added = library.get_added_vocabulary();
    let mut split = added.extract_and_normalize(library.get_normalizer(), text);
    if let Some(rule) = library.get_pre_tokenizer() {
        rule.pre_tokenize(&mut split).map_err(failed)?;
    }
    Ok(split)
}

fn words(split: &PreTokenizedString) -> Vec<Word<'_>> {
    let words = split.get_splits(OffsetReferential::Normalized, OffsetType::None).into_iter();
    words.map(|(word, _, added)| (word, added.as_deref())).collect()
}

/// The pairs of letters in a BPE vocabulary, unless its tokens carry marks for a word's ends.
fn neighbours(library: &Tokenizer) -> Option<HashSet<[char; 2]>> {
    let ModelWrapper::BPE(bpe) = library.get_model() else { return None };
    let marks = [&bpe.continuing_subword_prefix, &bpe.end_of_word_suffix];
    marks.iter().all(|mark| mark.as_ref().is_none_or(String::is_empty)).then(|| {
        let tokens = bpe.get_vocab();
        let pairs = tokens.keys().flat_map(|token| token.chars().zip(token.chars().skip(1)));
        pairs.map(Into::into).collect()
    })
}

fn failed(why: tokenizers::Error) -> Error {
    Error::data(format!("the tokenizer failed: {why}"))
}
