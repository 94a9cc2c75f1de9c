//! From a file's tree of groups to flat fields: a struct adds to the name, and a list adds an axis.

use serde::{Deserialize, Serialize};

use super::element::{Annotation, Element, LogicalType, Physical};
use super::hints::Hints;
use super::tensor::{Extension, Tensor};
use crate::types::{Array, Error, Result, ValueType};

const MAX_COLUMNS: usize = 10_000;
pub(super) const MAX_DEPTH: usize = 64;
pub(super) const MAX_NAME_BYTES: usize = 4096;

pub(crate) const OPTIONAL: u64 = 1;
pub(crate) const REPEATED: u64 = 2;

/// A field's name and type.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    /// Whether it is part of a struct.
    pub nested: bool,
    pub element: Element,
    /// The unit of a date or a time.
    pub unit: Option<String>,
    /// An extent for each list around the element and each axis of a tensor, where it is fixed.
    pub shape: Vec<Option<usize>>,
    /// Whether its lists are given as JSON text.
    pub as_json: bool,
    /// Whether it is the bytes of a `{bytes, path}` struct.
    pub is_media: bool,
    pub classes: Vec<String>,
    /// If it is the `data` of tensors that each have their own `shape`, the order of their axes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tensor_axes: Option<Vec<usize>>,
    /// Whether some file marks it as a tensor, with metadata that makes no sense.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unknown_shape: bool,
    /// Such as "a timestamp". Only joining the files needs it.
    #[serde(skip)]
    pub kind_of_time: Option<&'static str>,
}

impl Column {
    pub fn is_json(&self) -> bool {
        !self.shape.is_empty() && (self.as_json || self.element.dtype().is_none())
    }

    /// How many extents are stored in front of each value.
    pub fn stored_axes(&self) -> usize {
        if self.is_json() { 0 } else { self.shape.len() }
    }

    pub fn value_type(&self) -> ValueType {
        match self.element.dtype() {
            _ if self.is_json() || self.element == Element::Text => ValueType::Text,
            Some(dtype) => ValueType::Array { dtype, shape: self.shape.clone() },
            None => ValueType::Bytes,
        }
    }

    /// Adopts the shape of a tensor type, and returns the layout of its innermost list.
    fn take_extension(&mut self, extension: Option<&Extension>) -> Option<Tensor> {
        let outer = self.shape.len().checked_sub(1).filter(|_| self.element.dtype().is_some())?;
        match extension? {
            Extension::Variable(axes) if outer == 0 => self.tensor_axes = Some(axes.clone()),
            Extension::Variable(_) => {}
            Extension::Fixed(tensor) if tensor.stored.is_empty() => {}
            Extension::Fixed(tensor)
                if self.shape[outer].is_none_or(|length| length == tensor.elements()) =>
            {
                let outer = self.shape[..outer].iter().copied();
                let shape: Vec<_> = outer.chain(tensor.shape().map(Some)).collect();
                if shape.len() <= Array::MAX_AXES && Hints::is_plausible(&shape) {
                    self.shape = shape;
                    return Some(tensor.clone());
                }
                self.has_unknown_shape = true;
            }
            _ => self.has_unknown_shape = true,
        }
        None
    }

    /// The bytes of each value, or 0 if they vary.
    pub fn fixed_bytes(&self) -> u64 {
        let size = self.element.dtype().map_or(0, |dtype| dtype.size() as u64);
        self.shape.iter().fold(size, |size, extent| size.saturating_mul(extent.unwrap_or(0) as u64))
    }
}

/// How one file stores a field.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Leaf {
    pub physical: Physical,
    pub element: Element,
    /// The definition level of a value that is there.
    pub defined: i16,
    /// For each list from the outermost in, the definition level from which it is not empty. One
    /// level lower it is empty, and below that it is null.
    pub lists: Vec<i16>,
    pub unit: Option<String>,
    /// What the innermost list stands for, if it is a tensor.
    pub tensor: Option<Tensor>,
}

/// A group or a leaf, as Parquet's footer lists them.
#[derive(Default)]
pub(crate) struct Node {
    pub name: String,
    pub physical: Option<Physical>,
    pub repetition: u64,
    pub children: u64,
    pub annotation: Annotation,
}

pub(crate) fn check_count(columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        return Err(Error::data(format!("there are over {MAX_COLUMNS} columns"))
            .remedy("Store runs of numbers as one list column."));
    }
    Ok(())
}

/// The leaves below the first of `nodes`, in the order of a row group's chunks.
pub(crate) fn leaves(nodes: &[Node], hints: &Hints) -> Result<Vec<(Column, Leaf)>> {
    let mut walk = Walk { nodes, hints, leaves: Vec::new() };
    for _ in 0..walk.next()?.children {
        walk.visit(Context::default(), Role::Named)?;
    }
    if walk.leaves.is_empty() {
        return Err(Error::data("there are no columns"));
    }
    Ok(walk.leaves)
}

struct Walk<'w> {
    nodes: &'w [Node],
    hints: &'w Hints,
    leaves: Vec<(Column, Leaf)>,
}

/// What a node inherits.
#[derive(Clone, Default)]
struct Context<'w> {
    names: Vec<&'w str>,
    defined: i16,
    lists: Vec<i16>,
    depth: usize,
    in_media: bool,
}

/// Whether a node adds to the field's name. Those that only wrap a list or a map do not.
#[derive(Clone, Copy, PartialEq)]
enum Role<'w> {
    Named,
    /// The repeated node of the list of this name.
    Repeats(&'w str),
    Unnamed,
}

impl<'w> Walk<'w> {
    fn next(&mut self) -> Result<&'w Node> {
        self.nodes.split_off_first().ok_or_else(|| Error::data("the schema ends too early"))
    }

    fn visit(&mut self, mut context: Context<'w>, role: Role<'w>) -> Result<()> {
        let node = self.next()?;
        context.depth += 1;
        context.names.extend((role == Role::Named).then_some(&*node.name));
        context.defined += i16::from(matches!(node.repetition, OPTIONAL | REPEATED));
        context.lists.extend((node.repetition == REPEATED).then_some(context.defined));
        if context.depth > MAX_DEPTH || context.lists.len() > Array::MAX_AXES {
            let cause =
                format!("the schema is over {MAX_DEPTH} levels or {} lists deep", Array::MAX_AXES);
            return Err(Error::data(cause));
        } else if context.names.iter().map(|name| name.len()).sum::<usize>() > MAX_NAME_BYTES {
            return Err(Error::data(format!("a column's name has over {MAX_NAME_BYTES} bytes")));
        }
        if let (Some(physical), 0) = (node.physical, node.children) {
            return self.leaf(node, physical, context);
        }
        let only = self.nodes.first().filter(|_| node.children == 1);
        let repeats = only.is_some_and(|only| only.repetition == REPEATED);
        let inner = match (node.annotation.logical, role) {
            (LogicalType::List, _) if repeats => Role::Repeats(&node.name),
            (LogicalType::Map, _) if repeats => Role::Unnamed,
            // In old files, a repeated group of these names is itself the element.
            (_, Role::Repeats(list)) if only.is_some() && !repeats => {
                let is_element =
                    node.name == "array" || node.name.strip_suffix("_tuple") == Some(list);
                if is_element { Role::Named } else { Role::Unnamed }
            }
            _ => Role::Named,
        };
        let has = |name| self.nodes.iter().take(2).any(|n| n.name == name && n.children == 0);
        context.in_media = node.children == 2 && has("bytes") && has("path");
        (0..node.children).try_for_each(|_| self.visit(context.clone(), inner))
    }

    fn leaf(&mut self, node: &Node, physical: Physical, context: Context<'_>) -> Result<()> {
        let Context { mut names, defined, lists, in_media, .. } = context;
        let (element, unit) = node.annotation.element(physical);
        let is_media = in_media && node.name == "bytes" && lists.is_empty();
        if is_media {
            names.pop();
        }
        let name = names.join(".");
        let duration = self.hints.durations.get(&name).copied();
        let mut column = Column {
            nested: names.len() > 1,
            element,
            unit: unit.map(str::to_owned),
            shape: self.hints.shape(&name, lists.len()),
            as_json: false,
            is_media,
            classes: self.hints.classes.get(&name).cloned().unwrap_or_default(),
            tensor_axes: None,
            has_unknown_shape: false,
            kind_of_time: unit.map(|_| node.annotation.kind_of_time()).or(duration),
            name,
        };
        let tensor = column.take_extension(self.hints.extensions.get(&column.name));
        let leaf = Leaf { physical, element, defined, lists, unit: column.unit.clone(), tensor };
        self.leaves.push((column, leaf));
        check_count(self.leaves.len())
    }
}
