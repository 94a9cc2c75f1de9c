//! Lists of numbers, as Python, NumPy, torch, JSON and spreadsheets write them.
//!
//! The text is read twice: once for its shape, and once for its numbers. It may nest 32 deep.

use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Number, Result};

/// What becomes of a fraction where the dtype holds whole numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::ops) enum Fractions {
    Refused,
    Dropped,
}

/// Text that has been checked to be a rectangular list.
pub(in crate::ops) struct List<'a> {
    text: &'a str,
    pub shape: &'a [usize],
}

impl<'a> List<'a> {
    /// The outer brackets are optional, so one number alone is a list too.
    pub fn parse(text: &'a str, scratch: &'a Scratch) -> Result<Self> {
        let parser = Parser::run(text, &mut |_| Ok(()))?;
        let shape = &parser.extents[..parser.axes];
        let bracketed = shape.len() > 1 && shape[0] == 1;
        Ok(Self { text, shape: scratch.copy(&shape[usize::from(bracketed)..])? })
    }

    /// Calls `visit` with each number, in order.
    pub fn numbers(&self, mut visit: impl FnMut(Number) -> Result<()>) -> Result<()> {
        Parser::run(self.text, &mut |word| visit(number(word)?)).map(drop)
    }

    pub fn to_array(
        &self,
        dtype: DType,
        fractions: Fractions,
        scratch: &'a Scratch,
    ) -> Result<Array<'a>> {
        let room = Array::room(dtype, self.shape, scratch)?;
        let mut slots = room.chunks_exact_mut(dtype.size());
        self.numbers(|number| {
            let slot = slots.next().expect("the shape has counted it");
            match fractions {
                Fractions::Refused => number.write_whole(dtype, slot),
                Fractions::Dropped => number.write(dtype, slot),
            }
        })?;
        Array::from_bytes(dtype, self.shape, room)
    }
}

/// The number that all of `text` spells, but for spaces and quotes around it.
pub(in crate::ops) fn number(text: &str) -> Result<Number> {
    let word = text.trim().trim_matches(['"', '\'']);
    // NumPy 2 writes `np.True_`.
    let numpy = || Number::parse(word.strip_prefix("np.")?.strip_suffix('_')?);
    Number::parse(word).or_else(numpy).ok_or_else(|| match word {
        "..." => Error::data("the list was printed with \"...\" in place of some numbers")
            .remedy("Save it again, from array.tolist()."),
        _ => Error::data(format!("{:?} is not a number", format!("{text:.40}"))),
    })
}

type Visit<'v> = dyn FnMut(&str) -> Result<()> + 'v;

/// One pass over the text. The whole text counts as an outermost list, without brackets.
struct Parser<'t> {
    rest: &'t str,
    /// The length of the lists at each depth, from the first one that has ended.
    extents: [usize; Array::MAX_AXES + 1],
    /// The number of depths that have been seen.
    axes: usize,
    /// The depth of the lists that hold numbers, once there is one.
    innermost: Option<usize>,
    /// Only one kind is allowed, so that `1,5; 2,5` is not read as four numbers.
    separator: Option<u8>,
}

const UNKNOWN: usize = usize::MAX;

impl<'t> Parser<'t> {
    fn run(text: &'t str, visit: &mut Visit<'_>) -> Result<Self> {
        let extents = [UNKNOWN; Array::MAX_AXES + 1];
        let mut parser = Self { rest: text, extents, axes: 0, innermost: None, separator: None };
        parser.list(0, 0, None, visit)?;
        if parser.innermost.is_some_and(|depth| depth + 1 != parser.axes) {
            return Err(uneven());
        }
        Ok(parser)
    }

    /// Consumes a list's items and `close`. `nesting` counts calls such as `array(` besides lists.
    fn list(
        &mut self,
        depth: usize,
        nesting: usize,
        close: Option<u8>,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        self.axes = self.axes.max(depth + 1);
        let mut count = 0;
        while self.peek() != close {
            self.item(depth, nesting, visit)?;
            count += 1;
            let separator = match self.peek() {
                Some(separator @ (b',' | b';' | b'|')) => {
                    self.rest = &self.rest[1..];
                    separator
                }
                Some(b']' | b')' | b'}') | None => continue,
                Some(_) => b' ',
            };
            let first = *self.separator.get_or_insert(separator);
            if first != separator {
                let (first, other) = (char::from(first), char::from(separator));
                let cause = format!("the list is separated both by {first:?} and by {other:?}");
                return Err(Error::data(cause).remedy("Use one of them, and decimal points."));
            }
        }
        self.rest = &self.rest[usize::from(close.is_some())..];
        match std::mem::replace(&mut self.extents[depth], count) {
            earlier if earlier == count || earlier == UNKNOWN => Ok(()),
            _ => Err(uneven()),
        }
    }

    fn item(&mut self, depth: usize, nesting: usize, visit: &mut Visit<'_>) -> Result<()> {
        self.peek();
        let ends = |byte: u8| byte.is_ascii_whitespace() || b",;|[](){}".contains(&byte);
        let (word, rest) =
            self.rest.split_at(self.rest.bytes().position(ends).unwrap_or(self.rest.len()));
        let is_call = rest.starts_with('(') && word.starts_with(|c: char| c.is_ascii_lowercase());
        if !word.is_empty() && !is_call {
            self.rest = rest;
            let innermost = *self.innermost.get_or_insert(depth);
            return if innermost == depth { visit(word) } else { Err(uneven()) };
        }
        let close = match rest.bytes().next() {
            Some(b'[') => b']',
            Some(b'(') => b')',
            Some(b'{') => b'}',
            _ => return Err(self.damaged()),
        };
        if nesting == Array::MAX_AXES {
            return Err(Error::data(format!("the list is nested over {nesting} levels deep")));
        }
        self.rest = &rest[1..];
        if !is_call {
            return self.list(depth + 1, nesting + 1, Some(close), visit);
        }
        let name = word.rsplit('.').next().unwrap_or(word);
        let kinds = ["array", "tensor", "int", "uint", "float", "bool"];
        if !kinds.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit())) {
            let cause = format!("the list has {word:.40}(...), which is not a number");
            return Err(Error::data(cause));
        }
        self.item(depth, nesting + 1, visit)?;
        self.keywords()
    }

    /// Consumes the end of a call, such as `, shape=(0,), dtype=float32)`.
    fn keywords(&mut self) -> Result<()> {
        let named = |rest: &str| rest.trim_start().starts_with(|c: char| c.is_ascii_lowercase());
        if self.peek() != Some(b')') && !self.rest.strip_prefix(',').is_some_and(named) {
            return Err(self.damaged());
        }
        let mut open = 1;
        let end = self.rest.bytes().position(|byte| {
            open += i64::from(byte == b'(') - i64::from(byte == b')');
            open == 0
        });
        self.rest = &self.rest[end.ok_or_else(|| self.damaged())? + 1..];
        Ok(())
    }

    /// Skips any spaces, and gives the byte after them.
    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.bytes().next()
    }

    fn damaged(&self) -> Error {
        Error::data(match self.rest {
            "" => "the list ends before its closing bracket".to_owned(),
            rest => format!("the list has {:?} where a number belongs", format!("{rest:.20}")),
        })
    }
}

fn uneven() -> Error {
    Error::data("the list's rows differ in length or depth, so it is not an array")
}
