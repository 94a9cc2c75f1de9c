//! NumPy's `.npy` files, versions 1 to 3.
//!
//! Limits: a header of 1 MiB, and 32 axes.

use super::{Array, DType, Error, Result};
use crate::sys::Scratch;

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER: usize = 1 << 20;

/// What a header says of the elements after it.
struct Header<'a> {
    dtype: DType,
    big_endian: bool,
    fortran_order: bool,
    shape: &'a [usize],
}

/// The array in `file`: aligned, little-endian and in row-major order. It is copied only if it is
/// not all of those already.
pub(crate) fn parse<'a>(file: &'a [u8], scratch: &'a Scratch) -> Result<Array<'a>> {
    let (header, body) = split(file)?;
    let Header { dtype, big_endian, fortran_order, shape } = Literal(header).header(scratch)?;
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

/// The text of the header, and all that follows it.
fn split(file: &[u8]) -> Result<(&[u8], &[u8])> {
    let Some(rest) = file.strip_prefix(MAGIC) else {
        return Err(match file {
            [b'P', b'K', ..] => Error::data("it is a zip archive, such as .npz or .pt, not .npy")
                .remedy("Save each array with numpy.save."),
            _ => Error::data("it is not a .npy file: it does not begin with \\x93NUMPY"),
        });
    };
    let cut_short = || Error::data("the .npy file is cut short in its header");
    let (length, rest) = match *rest {
        [1, _, a, b, ref rest @ ..] => (u16::from_le_bytes([a, b]).into(), rest),
        [2 | 3, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
        [version @ (0 | 4..), ..] => {
            return Err(Error::data(format!("the .npy file has version {version}, not 1 to 3")));
        }
        _ => return Err(cut_short()),
    };
    if length > MAX_HEADER {
        return Err(Error::data(format!("the .npy header claims {length} bytes, over 1 MiB")));
    }
    rest.split_at_checked(length).ok_or_else(cut_short)
}

/// Copies elements of `size` bytes from column-major order to row-major order.
fn transpose(from: &[u8], shape: &[usize], size: usize, to: &mut [u8]) {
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
struct Literal<'t>(&'t [u8]);

impl<'t> Literal<'t> {
    fn header<'a>(mut self, scratch: &'a Scratch) -> Result<Header<'a>> {
        let (mut element, mut fortran_order, mut shape) = (None, None, None);
        self.expect(b"{")?;
        while !self.take(b"}") {
            let key = self.string()?;
            self.expect(b":")?;
            match key {
                b"descr" => element = Some(self.element()?),
                b"fortran_order" if self.take(b"True") => fortran_order = Some(true),
                b"fortran_order" if self.take(b"False") => fortran_order = Some(false),
                b"shape" => shape = Some(self.shape(scratch)?),
                _ => return Err(self.damaged()),
            }
            self.take(b",");
        }
        let (Some((dtype, big_endian)), Some(fortran_order), Some(shape)) =
            (element, fortran_order, shape)
        else {
            return Err(Error::data("the .npy header lacks descr, fortran_order or shape"));
        };
        Ok(Header { dtype, big_endian, fortran_order, shape })
    }

    /// The dtype, and whether it is big-endian.
    fn element(&mut self) -> Result<(DType, bool)> {
        let refused = |what: &str| {
            Error::data(format!("the .npy file holds {what}"))
                .remedy("Save it as a plain array of booleans, whole numbers or floats.")
        };
        if self.take(b"[") {
            return Err(refused("a structured dtype"));
        }
        let descr = self.string()?;
        let dtype = match descr.strip_prefix(b"<").or(descr.strip_prefix(b">")).unwrap_or(descr) {
            b"|b1" | b"b1" => DType::Bool,
            b"|u1" | b"u1" => DType::U8,
            b"|i1" | b"i1" => DType::I8,
            b"u2" => DType::U16,
            b"u4" => DType::U32,
            b"u8" => DType::U64,
            b"i2" => DType::I16,
            b"i4" => DType::I32,
            b"i8" => DType::I64,
            b"f2" => DType::F16,
            b"f4" => DType::F32,
            b"f8" => DType::F64,
            [b'|', b'O', ..] => return Err(refused("Python objects, which are never unpickled")),
            [b'|', b'S', ..] | [b'U', ..] => return Err(refused("strings")),
            [b'c', ..] => return Err(refused("complex numbers")),
            _ => {
                let descr = descr.escape_ascii().to_string();
                return Err(refused(&format!("the dtype {descr:.20}")));
            }
        };
        Ok((dtype, descr.starts_with(b">")))
    }

    fn shape<'a>(&mut self, scratch: &'a Scratch) -> Result<&'a [usize]> {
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

    fn string(&mut self) -> Result<&'t [u8]> {
        let quote = [b'\'', b'"'].into_iter().find(|&quote| self.take(&[quote]));
        let end = quote.and_then(|quote| memchr::memchr(quote, self.0));
        let (text, rest) = self.0.split_at(end.ok_or_else(|| self.damaged())?);
        self.0 = &rest[1..];
        Ok(text)
    }

    /// Passes any spaces, and then `word` if it comes next.
    fn take(&mut self, word: &[u8]) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(word).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, word: &[u8]) -> Result<()> {
        if self.take(word) { Ok(()) } else { Err(self.damaged()) }
    }

    fn damaged(&self) -> Error {
        let near = self.0[..self.0.len().min(24)].escape_ascii();
        Error::data(format!("the .npy header is damaged, at \"{near}\""))
    }
}
