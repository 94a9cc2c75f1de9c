//! The tensor types of Arrow and Ray, which store each tensor as one flat list.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::types::Array;

/// What an Arrow extension type says of a column.
pub(super) enum Extension {
    Fixed(Tensor),
    /// A struct of `data` and `shape`, whose axes are given in this order.
    Variable(Vec<usize>),
    /// A tensor type whose metadata makes no sense.
    Unreadable,
}

/// The layout that all tensors of a column have in one file.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Tensor {
    /// The extents in the order in which the elements are stored.
    pub stored: Vec<usize>,
    /// For each axis of the result, which stored axis it is.
    pub permutation: Vec<usize>,
}

impl Tensor {
    pub fn shape(&self) -> impl Iterator<Item = usize> {
        self.permutation.iter().map(|&axis| self.stored[axis])
    }

    pub fn elements(&self) -> usize {
        self.stored.iter().product()
    }
}

impl Extension {
    /// It is `None` for a type that is no tensor. `axes` is the length of a `shape` member.
    pub fn new(name: &[u8], metadata: &[u8], axes: Option<usize>) -> Option<Self> {
        let json = serde_json::from_slice::<Value>(metadata).ok();
        let member = |key: &str| json.as_ref().map_or(&Value::Null, |all| &all[key]);
        let numbers = |list: &Value| serde_json::from_value::<Vec<usize>>(list.clone()).ok();
        let order = |axes: usize| match member("permutation") {
            _ if axes > Array::MAX_AXES => None,
            Value::Null => Some((0..axes).collect()),
            given => numbers(given)
                .filter(|order| order.len() == axes && (0..axes).all(|axis| order.contains(&axis))),
        };
        let fixed = |stored: Vec<usize>| {
            let permutation = order(stored.len()).filter(|_| Array::is_countable(&stored))?;
            Some(Self::Fixed(Tensor { stored, permutation }))
        };
        let of_ray = || match json.clone() {
            Some(number @ Value::Number(_)) => numbers(&Value::Array(vec![number])),
            Some(list) => numbers(&list),
            None => pickled_numbers(metadata),
        };
        let known = match name {
            b"arrow.fixed_shape_tensor" => numbers(member("shape")).and_then(fixed),
            b"ray.data.arrow_tensor" | b"ray.data.arrow_tensor_v2" => of_ray().and_then(fixed),
            b"arrow.variable_shape_tensor" => axes.and_then(order).map(Self::Variable),
            b"ray.data.arrow_variable_shaped_tensor" => {
                of_ray().and_then(|axes| order(*axes.first()?)).map(Self::Variable)
            }
            _ => return None,
        };
        Some(known.unwrap_or(Self::Unreadable))
    }
}

/// Some versions of Ray pickle the shape. This reads a whole number, or a flat tuple or list of
/// them, and runs nothing.
pub(super) fn pickled_numbers(mut pickle: &[u8]) -> Option<Vec<usize>> {
    let mut numbers = Vec::new();
    loop {
        let (operand, is_number) = match *pickle.split_off_first()? {
            b'.' => return Some(numbers),
            b'K' => (1, true),
            b'M' => (2, true),
            b'J' => (4, true),
            // The protocol, a memo's number, and a frame's length.
            0x80 | b'q' => (1, false),
            0x95 => (8, false),
            // What builds a tuple or a list, or memoises it.
            b'(' | b')' | b't' | b']' | b'a' | b'e' | 0x85..=0x87 | 0x94 => (0, false),
            _ => return None,
        };
        let bytes = pickle.split_off(..operand)?.iter().rev();
        numbers
            .extend(is_number.then(|| bytes.fold(0, |sum, &byte| sum * 256 + usize::from(byte))));
    }
}

/// Copies the elements of one tensor, each of `size` bytes, with its axes in the new order.
pub(super) fn transpose(
    from: &[u8],
    stored: &[usize],
    permutation: &[usize],
    size: usize,
    to: &mut [u8],
) {
    let (mut strides, mut index, mut at) = ([0; Array::MAX_AXES], [0; Array::MAX_AXES], 0);
    for (stride, &axis) in strides.iter_mut().zip(permutation) {
        *stride = size * stored[axis + 1..].iter().product::<usize>();
    }
    for element in to.chunks_exact_mut(size) {
        element.copy_from_slice(&from[at..at + size]);
        for (axis, &stored_axis) in permutation.iter().enumerate().rev() {
            index[axis] += 1;
            at += strides[axis];
            if index[axis] < stored[stored_axis] {
                break;
            }
            at -= strides[axis] * std::mem::take(&mut index[axis]);
        }
    }
}
