//! A header's `descr`: a dtype's code, or the list of a structured dtype's fields.

use super::leaf::{Kind, Leaf};
use crate::sys::Scratch;
use crate::types::npy::{self, Literal};
use crate::types::{Array, DType, Error, Result};

const MAX_DEPTH: usize = 16;

/// What one element of an array holds.
#[derive(Default)]
pub(super) struct Element {
    pub size: usize,
    /// Its fields, with their places in it. An element that is not structured has one, without a name.
    pub leaves: Vec<Leaf>,
    /// The name of each field that cannot be read, and what it holds.
    pub unreadable: Vec<(String, String)>,
    /// Whether any field holds objects, so that the whole array is a pickle.
    pub is_pickled: bool,
}

fn too_large() -> Error {
    Error::data("the .npy header states an array that no file could hold")
}

/// `outer.inner`, or whichever of them is not empty.
fn joined(outer: &str, inner: &str) -> String {
    let dot = if outer.is_empty() || inner.is_empty() { "" } else { "." };
    format!("{outer}{dot}{inner}")
}

impl Element {
    /// `is_utf8` says how names are encoded. Before version 3, they are Latin-1.
    pub fn read(text: &mut Literal<'_>, is_utf8: bool, depth: usize) -> Result<Self> {
        if !text.take(b"[") {
            return Self::of_code(text.string()?);
        }
        if depth == MAX_DEPTH {
            return Err(Error::data(format!("its dtype is nested over {MAX_DEPTH} deep")));
        }
        let mut all = Self::default();
        while !text.take(b"]") {
            text.expect(b"(")?;
            let has_title = text.take(b"(");
            if has_title {
                text.string().and_then(|_| text.expect(b","))?;
            }
            let name = match text.string()? {
                name if is_utf8 => String::from_utf8_lossy(name).into_owned(),
                name => name.iter().copied().map(char::from).collect(),
            };
            if has_title {
                text.expect(b")")?;
            }
            text.expect(b",")?;
            let mut field = Self::read(text, is_utf8, depth + 1)?;
            if text.take(b",") {
                field = field.repeated(text.shape(&Scratch::default())?)?;
            }
            text.expect(b")")?;
            text.take(b",");
            if name.is_empty() {
                // It is padding.
                field.leaves.clear();
            }
            all.append(field.named(&name))?;
        }
        Ok(all)
    }

    fn of_code(descr: &[u8]) -> Result<Self> {
        let (code, big_endian) = npy::without_order(descr);
        let digits = code.iter().skip(1).take_while(|byte| byte.is_ascii_digit());
        let size = digits.copied().map(char::from).collect::<String>().parse::<u32>();
        let size = size.map_or(0, |size| size as usize);
        let one = |kind, size| {
            let big_endian = big_endian && !matches!(kind, Kind::Bytes | Kind::Raw);
            let (name, is_nested, array, row_bytes, offset, axes) = Default::default();
            let leaf =
                Leaf { name, is_nested, kind, big_endian, array, row_bytes, offset, size, axes };
            Self { size, leaves: vec![leaf], ..Self::default() }
        };
        Ok(match (npy::dtype_of(code), code, size) {
            (Some(dtype), ..) => one(Kind::Number(dtype), size),
            (_, [b'M' | b'm', ..], 8) => one(Kind::Number(DType::I64), 8),
            (_, [b'c', ..], 8) => one(Kind::Number(DType::F32), 4).repeated(&[2])?,
            (_, [b'c', ..], 16) => one(Kind::Number(DType::F64), 8).repeated(&[2])?,
            (_, [b'U', ..], _) => one(Kind::Text, 4 * size),
            (_, [b'S' | b'a', ..], _) => one(Kind::Bytes, size),
            (_, [b'V', ..], _) => one(Kind::Raw, size),
            (_, [b'O', ..], _) => Self { is_pickled: true, ..Self::default() },
            (.., 0) => {
                let descr = descr.escape_ascii().to_string();
                return Err(Error::data(format!(
                    "the .npy header has the unknown dtype {descr:.20}"
                )));
            }
            _ => {
                let what = format!("the dtype {:.20}", descr.escape_ascii().to_string());
                Self { size, unreadable: vec![(String::new(), what)], ..Self::default() }
            }
        })
    }

    /// An array of this `shape` of such elements, in row-major order.
    pub fn repeated(mut self, shape: &[usize]) -> Result<Self> {
        for &extent in shape.iter().rev() {
            for leaf in &mut self.leaves {
                leaf.axes.insert(0, (extent, self.size));
            }
            self.size = self.size.checked_mul(extent).ok_or_else(too_large)?;
        }
        let is_countable = |leaf: &Leaf| {
            let extents: Vec<_> = leaf.axes.iter().map(|axis| axis.0).chain([leaf.size]).collect();
            leaf.axes.len() <= Array::MAX_AXES && Array::is_countable(&extents)
        };
        if self.leaves.iter().all(is_countable) { Ok(self) } else { Err(too_large()) }
    }

    /// Puts `name` before the names of its fields.
    pub fn named(mut self, name: &str) -> Self {
        for leaf in &mut self.leaves {
            leaf.is_nested |= !name.is_empty() && !leaf.name.is_empty();
            leaf.name = joined(name, &leaf.name);
        }
        self.unreadable.iter_mut().for_each(|(own, _)| *own = joined(name, own));
        self
    }

    fn append(&mut self, field: Self) -> Result<()> {
        let start = self.size;
        self.size = start.checked_add(field.size).ok_or_else(too_large)?;
        let moved = |leaf: Leaf| Leaf { offset: start.saturating_add(leaf.offset), ..leaf };
        self.leaves.extend(field.leaves.into_iter().map(moved));
        self.unreadable.extend(field.unreadable);
        self.is_pickled |= field.is_pickled;
        Ok(())
    }
}
