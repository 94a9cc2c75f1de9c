//! All that the command prints. Control codes in names and values are escaped.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use serde_json::Value;

use crate::types::{Error, Result};

/// Standard output, which gets either lines of text or one JSON object.
pub(super) struct Terminal {
    pub is_json: bool,
    closed: Cell<bool>,
}

impl Terminal {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, closed: Cell::new(false) }
    }

    /// Prints one line, unless JSON was asked for.
    pub fn line(&self, text: impl Display) -> Result<()> {
        if self.is_json { Ok(()) } else { self.print(&escaped(text.to_string().trim_end())) }
    }

    /// Prints rows in columns that line up, unless JSON was asked for.
    pub fn table<const N: usize>(&self, rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
        let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| escaped(&cell))).collect();
        let widest = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
        let widths: [usize; N] = std::array::from_fn(|at| widest(at).min(40));
        rows.iter().try_for_each(|row| {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
            self.line(cells.collect::<Vec<_>>().join("  "))
        })
    }

    /// Prints the outcome, if JSON was asked for.
    pub fn report(&self, outcome: &Value) -> Result<()> {
        if self.is_json { self.print_json(&format!("{outcome:#}")) } else { Ok(()) }
    }

    /// Prints JSON text. It stays the same JSON, since only its strings can hold what is escaped.
    pub fn print_json(&self, text: &str) -> Result<()> {
        self.print(&escaped_lines(text))
    }

    /// Whether the pipe has been closed.
    pub fn is_closed(&self) -> bool {
        self.closed.get()
    }

    fn print(&self, text: &str) -> Result<()> {
        let mut out = io::stdout().lock();
        writeln!(out, "{text}").and_then(|()| out.flush()).map_err(|why| {
            self.closed.set(why.kind() == io::ErrorKind::BrokenPipe);
            Error::io("cannot write to standard output", &why)
        })
    }
}

/// Prints one line on standard error.
pub(super) fn note(text: impl Display) {
    writeln!(io::stderr(), "{}", escaped(&text.to_string())).ok();
}

pub(super) fn fail(error: &Error) {
    let (whole, cause) = (error.to_string(), error.cause().trim_end_matches('.'));
    note(format_args!("error: {cause}."));
    if let Some(remedy) = whole[cause.len()..].strip_prefix(".\n") {
        note(remedy);
    }
}

/// Prints help, or what is wrong with the arguments.
pub(super) fn usage(text: &str, is_error: bool) {
    let out: &mut dyn Write = if is_error { &mut io::stderr() } else { &mut io::stdout() };
    writeln!(out, "{}", escaped_lines(text.trim_end())).ok();
}

/// Writes a file that the user asked for.
pub(super) fn save(path: &Path, content: &[u8]) -> Result<()> {
    let written = std::fs::write(path, content);
    written.map_err(|why| Error::io(format!("cannot write {}", path.display()), &why))
}

/// 1234567 as `1,234,567`.
pub(super) fn with_commas(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", with_commas(thousands), number % 1000),
    }
}

/// A number of things, such as `1 record` or `1,000 records`.
pub(super) fn counted(number: u64, thing: &str) -> String {
    format!("{} {thing}{}", with_commas(number), if number == 1 { "" } else { "s" })
}

fn escaped_lines(text: &str) -> String {
    text.split('\n').map(escaped).collect::<Vec<_>>().join("\n")
}

/// Writes control codes, bidirectional overrides and line separators as JSON's escapes.
fn escaped(text: &str) -> String {
    let is_layout_code = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '\n' => shown.push_str("\\n"),
            _ if letter.is_control() || is_layout_code(letter) => {
                shown.push_str(&format!("\\u{:04x}", u32::from(letter)));
            }
            _ => shown.push(letter),
        }
    }
    shown
}
