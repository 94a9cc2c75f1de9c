//! The classes of joined datasets. A label goes on naming the class that it named before.

use std::collections::HashMap;
use std::sync::Arc;

use crate::source::{Dataset, Field};
use crate::sys::Scratch;
use crate::types::{Array, DType, Error, Result, ValueType};

const LABEL: &str = "label";

pub(super) struct Classes {
    /// The first part's, and then each later part's new ones.
    pub names: Arc<[String]>,
    /// One for each part.
    pub numbers: Vec<Renumbering>,
}

/// Maps a part's labels to the joined dataset's. It is `None` if they stay as they are.
#[derive(Clone, Default)]
pub(super) struct Renumbering(Option<Arc<[i64]>>);

fn label_field(fields: &[Field]) -> Option<usize> {
    fields.iter().position(|Field { name, value_type }| {
        let whole =
            matches!(value_type, ValueType::Array { dtype, .. } if dtype.whole_range().is_some());
        name == LABEL && whole
    })
}

impl Classes {
    pub fn join(parts: &[Dataset], fields: &[Field]) -> Result<Self> {
        let (mut names, mut known, mut numbers) = (Vec::new(), HashMap::new(), Vec::new());
        for (number, part) in parts.iter().enumerate() {
            let own = part.classes();
            // Lists that agree may have a name twice, as ImageNet's "crane".
            if own.iter().zip(&names).all(|(own, joint)| own == joint) {
                for name in own.into_iter().skip(names.len()) {
                    known.entry(name.clone()).or_insert(names.len());
                    names.push(name);
                }
                numbers.push(Renumbering(None));
                continue;
            }
            if label_field(part.fields()).and(label_field(fields)).is_none() {
                let (own, joint) =
                    own.iter().zip(&names).find(|(a, b)| a != b).expect("they differ");
                let cause = format!(
                    "concat: dataset {number} has the class {own:?} where those before it have {joint:?}"
                );
                return Err(Error::spec(cause).remedy("Give them all one list of classes."));
            }
            let joint = |name: String| {
                *known.entry(name).or_insert_with_key(|name| {
                    names.push(name.clone());
                    names.len() - 1
                }) as i64
            };
            numbers.push(Renumbering(Some(own.into_iter().map(joint).collect())));
        }
        // Joins that are made in a loop share one list.
        let mut inner = parts.iter().filter_map(Dataset::joined).map(|inner| &inner.classes.names);
        let names = inner.find(|inner| ***inner == names).cloned().unwrap_or_else(|| names.into());
        Ok(Self { names, numbers })
    }

    pub fn warning(&self) -> Option<String> {
        let part = self.numbers.iter().position(|numbers| numbers.0.is_some())?;
        Some(format!(
            "concat: dataset {part} has other classes than those before it, so its {LABEL:?} is \
             renumbered to match the {} joint classes.",
            self.names.len()
        ))
    }
}

impl Renumbering {
    /// This mapping, followed by that of an outer join.
    pub fn then(&self, outer: &Self) -> Self {
        Self(match (&self.0, &outer.0) {
            (Some(own), Some(outer)) => Some(own.iter().map(|&old| outer[old as usize]).collect()),
            (own, outer) => own.clone().or_else(|| outer.clone()),
        })
    }

    /// Whether it changes the values of the field `name`.
    pub fn changes(&self, name: &str) -> bool {
        self.0.is_some() && name == LABEL
    }

    /// The value of the field `name`, with any labels in their joint numbers. Negative ones stay.
    pub fn apply<'a>(
        &self,
        array: Array<'a>,
        name: &str,
        scratch: &'a Scratch,
    ) -> Result<Array<'a>> {
        let Some(numbers) = self.0.as_ref().filter(|_| name == LABEL) else { return Ok(array) };
        let labels = scratch.copy(array.cast(DType::I64, scratch)?.values::<i64>()?)?;
        for label in labels.iter_mut().filter(|label| **label >= 0) {
            let count = numbers.len();
            *label = *numbers.get(*label as usize).ok_or_else(|| {
                Error::data(format!("the label {label} is not among its dataset's {count} classes"))
            })?;
        }
        Array::new(array.shape(), labels)
    }
}
