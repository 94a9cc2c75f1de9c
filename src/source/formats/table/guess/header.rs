//! Detecting a first row that is data rather than a header. This only ever gives a warning.

use crate::source::formats::table::row::{Dialect, Row};
use crate::source::open::media::is_media;

/// The rows that the header is compared with.
const SAMPLE_ROWS: usize = 64;
/// A name of this many words may be a sentence.
const SENTENCE_WORDS: usize = 4;
/// A name that recurs in one of this many cells may be a class. Less often, it is just a word.
const CLASSES: usize = 16;

/// The first name in `header` that looks like the cells below it. `text` follows the header.
pub(crate) fn like_a_value<'h>(
    header: &'h [String],
    mut text: &str,
    dialect: Dialect,
) -> Option<&'h str> {
    // For each column, its cells so far, how many are like its name, and how many equal it.
    let (mut counts, mut row) = (vec![(0, 0, 0); header.len()], Row::default());
    for _ in 0..SAMPLE_ROWS {
        let Ok(len) = row.read(text, dialect) else { break };
        let cells = || row.cells(text).map(|cell| cell.trim_start_matches('\u{feff}').trim());
        // Files that were joined with `cat` repeat their header.
        if !cells().eq(header) {
            for ((name, cell), (all, alike, equal)) in header.iter().zip(cells()).zip(&mut counts) {
                if !cell.is_empty() {
                    let is_equal = name == cell && name.parse::<f64>().is_err();
                    *equal += usize::from(is_equal);
                    *all += 1;
                    *alike += usize::from(is_equal || is_alike(name, cell));
                }
            }
        }
        text = &text[len..];
    }
    let is_value = |(all, alike, equal)| 2 * alike > all || (equal > 1 && CLASSES * equal >= all);
    header.iter().zip(counts).find(|&(_, counts)| is_value(counts)).map(|(name, _)| name.as_str())
}

/// Whether both are paths, sentences, or ids of one pattern.
fn is_alike(name: &str, cell: &str) -> bool {
    let is_path = |text: &str| is_media(text.as_bytes()) || text.contains("://");
    let is_sentence = |text: &str| text.split_whitespace().nth(SENTENCE_WORDS - 1).is_some();
    // A survey's questions head columns of free text too.
    let is_prose = is_sentence(name) && !name.ends_with(['?', ':', ')']) && is_sentence(cell);
    let is_id = name.parse::<u32>().map_or(true, |number| number.to_string() != name)
        && name.bytes().any(|byte| byte.is_ascii_digit());
    (is_path(name) && is_path(cell)) || is_prose || (is_id && pattern(name).eq(pattern(cell)))
}

/// `text`, with each run of digits replaced by 0.
fn pattern(text: &str) -> impl Iterator<Item = &[u8]> {
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| if run[0].is_ascii_digit() { b"0" } else { run })
}
