//! NumPy's `.npy` files, versions 1 to 3.
//!
//! Limits: a header of 1 MiB, and 32 axes.

use std::ops::Range;

use super::{Array, DType, Error, Result};
use crate::sys::Scratch;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER: usize = 1 << 20;

/// What a header says of the elements after it.
pub(crate) struct Header<'a, E> {
    /// What its `descr` was read as.
    pub element: E,
    pub fortran_order: bool,
    pub shape: &'a [usize],
}

/// The array in `file`: aligned, little-endian and in row-major order. It is copied only if it is
/// not all of those already.
pub(crate) fn parse<'a>(file: &'a [u8], scratch: &'a Scratch) -> Result<Array<'a>> {
    let place = header_place(file)?;
    let (header, body) = (file.get(place.clone()).ok_or_else(cut_short)?, &file[place.end..]);
    let Header { element: (dtype, big_endian), fortran_order, shape } =
        Literal(header).header(Literal::element, scratch)?;
    let size = Array::bytes_for(dtype, shape).filter(|_| Array::is_countable(shape));
    let mut bytes = size.and_then(|size| body.get(..size)).ok_or_else(|| {
        let has = body.len();
        Error::data(format!("the .npy file is cut short: {has} bytes are not {dtype}{shape:?}"))
    })?;
    let transposed = fortran_order && shape.len() > 1;
    if (big_endian || transposed) && !bytes.is_empty() {
        let copy = Array::room(dtype, shape, scratch)?;
        if transposed {
            transpose(bytes, shape, dtype.size(), copy);
        } else {
            copy.copy_from_slice(bytes);
        }
        if big_endian {
            copy.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
        }
        bytes = copy;
    }
    Array::from_stored(dtype, shape, bytes, scratch)
}

pub(crate) fn cut_short() -> Error {
    Error::data("the .npy file is cut short in its header")
}

/// Where the text of the header lies, from a file's first 12 bytes. The elements follow it.
pub(crate) fn header_place(file: &[u8]) -> Result<Range<usize>> {
    let Some(rest) = file.strip_prefix(MAGIC) else {
        return Err(match file {
            [b'P', b'K', ..] => Error::data("it is a zip archive, such as .npz or .pt, not .npy")
                .remedy("Save each array with numpy.save."),
            _ => Error::data("it is not a .npy file: it does not begin with \\x93NUMPY"),
        });
    };
    let (start, length) = match *rest {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        [version @ (0 | 4..), ..] => {
            return Err(Error::data(format!("the .npy file has version {version}, not 1 to 3")));
        }
        _ => return Err(cut_short()),
    };
    if length > MAX_HEADER {
        return Err(Error::data(format!("the .npy header claims {length} bytes, over 1 MiB")));
    }
    Ok(start..start + length)
}

/// The dtype that NumPy writes as `code`, such as `u2`.
pub(crate) fn dtype_of(code: &[u8]) -> Option<DType> {
    Some(match code {
        b"b1" => DType::Bool,
        b"u1" => DType::U8,
        b"i1" => DType::I8,
        b"u2" => DType::U16,
        b"u4" => DType::U32,
        b"u8" => DType::U64,
        b"i2" => DType::I16,
        b"i4" => DType::I32,
        b"i8" => DType::I64,
        b"f2" => DType::F16,
        b"f4" => DType::F32,
        b"f8" => DType::F64,
        _ => return None,
    })
}

/// A `descr` less the mark of its byte order, and whether that is big-endian.
pub(crate) fn without_order(descr: &[u8]) -> (&[u8], bool) {
    match descr {
        [order @ (b'<' | b'>' | b'|' | b'='), code @ ..] => (code, *order == b'>'),
        code => (code, false),
    }
}

/// Copies elements of `size` bytes from column-major order to row-major order.
pub(crate) fn transpose(from: &[u8], shape: &[usize], size: usize, to: &mut [u8]) {
    let (mut strides, mut index) = ([size; Array::MAX_AXES], [0; Array::MAX_AXES]);
    for axis in 1..shape.len() {
        strides[axis] = strides[axis - 1] * shape[axis - 1];
    }
    let mut at = 0;
    for element in to.chunks_exact_mut(size) {
        element.copy_from_slice(&from[at..at + size]);
        for axis in (0..shape.len()).rev() {
            index[axis] += 1;
            at += strides[axis];
            if index[axis] < shape[axis] {
                break;
            }
            at -= strides[axis] * shape[axis];
            index[axis] = 0;
        }
    }
}

/// What is still to be read of the header, which is a Python dict.
pub(crate) struct Literal<'t>(pub &'t [u8]);

impl<'t> Literal<'t> {
    /// `descr` reads the value of that key.
    pub fn header<'a, E>(
        mut self,
        descr: impl Fn(&mut Self) -> Result<E>,
        scratch: &'a Scratch,
    ) -> Result<Header<'a, E>> {
        let (mut element, mut fortran_order, mut shape) = (None, None, None);
        self.expect(b"{")?;
        while !self.take(b"}") {
            let key = self.string()?;
            self.expect(b":")?;
            match key {
                b"descr" => element = Some(descr(&mut self)?),
                b"fortran_order" if self.take(b"True") => fortran_order = Some(true),
                b"fortran_order" if self.take(b"False") => fortran_order = Some(false),
                b"shape" => shape = Some(self.shape(scratch)?),
                _ => return Err(self.damaged()),
            }
            self.take(b",");
        }
        let (Some(element), Some(fortran_order), Some(shape)) = (element, fortran_order, shape)
        else {
            return Err(Error::data("the .npy header lacks descr, fortran_order or shape"));
        };
        Ok(Header { element, fortran_order, shape })
    }

    /// The dtype, and whether it is big-endian.
    pub fn element(&mut self) -> Result<(DType, bool)> {
        let refused = |what: &str| {
            Error::data(format!("the .npy file holds {what}"))
                .remedy("Save it as a plain array of booleans, whole numbers or floats.")
        };
        if self.take(b"[") {
            return Err(refused("a structured dtype"));
        }
        let descr = self.string()?;
        let (code, big_endian) = without_order(descr);
        let dtype = dtype_of(code).ok_or_else(|| match code {
            [b'O', ..] => refused("Python objects, which are never unpickled"),
            [b'S' | b'U', ..] => refused("strings"),
            [b'c', ..] => refused("complex numbers"),
            _ => refused(&format!("the dtype {:.20}", descr.escape_ascii().to_string())),
        })?;
        Ok((dtype, big_endian))
    }

    pub fn shape<'a>(&mut self, scratch: &'a Scratch) -> Result<&'a [usize]> {
        let (mut shape, mut axes) = ([0; Array::MAX_AXES], 0);
        self.expect(b"(")?;
        while !self.take(b")") {
            let digits = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let extent = str::from_utf8(&self.0[..digits]).ok().and_then(|text| text.parse().ok());
            *shape.get_mut(axes).ok_or_else(|| Error::data("the .npy array has over 32 axes"))? =
                extent.ok_or_else(|| self.damaged())?;
            (self.0, axes) = (&self.0[digits..], axes + 1);
            // Python 2 wrote long integers as `3L`.
            self.take(b"L");
            if !self.take(b",") && !self.0.starts_with(b")") {
                return Err(self.damaged());
            }
        }
        Ok(scratch.copy(&shape[..axes])?)
    }

    pub fn string(&mut self) -> Result<&'t [u8]> {
        let quote = [b'\'', b'"'].into_iter().find(|&quote| self.take(&[quote]));
        let end = quote.and_then(|quote| memchr::memchr(quote, self.0));
        let (text, rest) = self.0.split_at(end.ok_or_else(|| self.damaged())?);
        self.0 = &rest[1..];
        Ok(text)
    }

    /// Passes any spaces, and then `word` if it comes next.
    pub fn take(&mut self, word: &[u8]) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(word).map(|rest| self.0 = rest).is_some()
    }

    pub fn expect(&mut self, word: &[u8]) -> Result<()> {
        if self.take(word) { Ok(()) } else { Err(self.damaged()) }
    }

    fn damaged(&self) -> Error {
        let near = self.0[..self.0.len().min(24)].escape_ascii();
        Error::data(format!("the .npy header is damaged, at \"{near}\""))
    }
}
