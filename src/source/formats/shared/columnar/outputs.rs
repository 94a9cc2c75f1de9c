//! The dataset's fields, and which stored columns and partition keys each is made from.

use super::element::Element;
use super::options::Options;
use super::partitions::Partitions;
use super::schema::Column;
use crate::source::Field;
use crate::types::ValueType;

pub(super) struct Output {
    pub field: Field,
    pub is_nested: bool,
    pub source: OutputSource,
    /// The message for a null.
    pub missing_reason: String,
}

/// Columns are given by their number in the catalog.
#[derive(Clone, Copy)]
pub(super) enum OutputSource {
    Column(usize, Fallback),
    Partition(usize),
    /// A tensor of varying shape.
    Tensor {
        data: usize,
        shape: usize,
    },
}

/// Where to look when a record has nothing in a column.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fallback {
    None,
    /// The file that this column names.
    Path(usize),
    /// The partition with the column's name.
    Partition(usize),
    /// In files where a list of structs was always empty, it is this list of nulls.
    EmptyList(usize),
}

pub(super) fn outputs(
    columns: &[Column],
    partitions: &Partitions,
    options: &Options,
) -> Vec<Output> {
    let output = |name: &str, value_type, is_nested, source| Output {
        field: Field::new(name, value_type),
        is_nested,
        source,
        missing_reason: format!("it has no value for {name:?}"),
    };
    let find = |name: &str| columns.iter().position(|column| column.name == name);
    let is_part = |part: &Column, whole: &Column| {
        part.name != whole.name && Field::is_within(&part.name, &whole.name)
    };
    // Files in which a struct was always null have one untyped column in place of its parts.
    let untyped_structs: Vec<_> = (0..columns.len())
        .filter(|&whole| columns[whole].element == Element::Null)
        .filter(|&whole| columns.iter().any(|part| part.nested && is_part(part, &columns[whole])))
        .collect();

    let mut outputs = Vec::new();
    for (number, column) in columns.iter().enumerate() {
        let (name, is_scalar) = (&column.name, column.shape.is_empty());
        let key = partitions.keys.iter().position(|key| key.name == *name);
        if untyped_structs.contains(&number) || (key.is_some() && column.element == Element::Null) {
            continue;
        }
        if let (Some(axes), Some(whole)) = (&column.tensor_axes, name.strip_suffix(".data"))
            && let (None, Some(shape)) = (find(whole), find(&format!("{whole}.shape")))
            && let Some(dtype) = column.element.dtype()
            && !column.is_json()
            && !columns[shape].is_json()
        {
            let value_type = ValueType::ragged(dtype, axes.len());
            let source = OutputSource::Tensor { data: number, shape };
            outputs.push(output(whole, value_type, whole.contains('.'), source));
        }
        let path = column.is_media.then(|| find(&format!("{name}.path"))).flatten();
        let empty = untyped_structs.iter().copied().find(|&whole| {
            !is_scalar && !columns[whole].shape.is_empty() && is_part(column, &columns[whole])
        });
        let fallback = (path.map(Fallback::Path))
            .or(key.map(Fallback::Partition))
            .or(empty.map(Fallback::EmptyList));
        let source = OutputSource::Column(number, fallback.unwrap_or(Fallback::None));
        outputs.push(output(name, column.value_type(), column.nested, source));
    }
    for (number, key) in partitions.keys.iter().enumerate() {
        if options.reads(&key.name) && outputs.iter().all(|output| output.field.name != key.name) {
            let source = OutputSource::Partition(number);
            outputs.push(output(&key.name, key.value_type.clone(), false, source));
        }
    }
    outputs
}
