//! From a file's categories, and the ids that its annotations use, to labels and classes.

use std::collections::BTreeMap;

use super::scalars::Id;
use crate::source::formats::shared::objects::layout::Labels;
use crate::types::{Error, Result};

/// `classes` has an entry for every id up to the largest, unless that exceeds this.
const MAX_CLASS_ID: i64 = 1 << 20;

#[derive(Default)]
pub(super) struct Categories {
    /// Each one's id and name, in the file's order.
    pub listed: Vec<(Id, String)>,
    /// For the key of each id that annotations use: the id, its text, and how many do.
    used: BTreeMap<i64, (Id, String, u64)>,
}

impl Categories {
    pub fn note_use(&mut self, id: Id, text: &str) {
        self.used.entry(id.key).or_insert_with(|| (id, text.to_owned(), 0)).2 += 1;
    }

    /// The classes, and the labels unless each is its category's id.
    pub fn finish(self, warnings: &mut Vec<String>) -> Result<(Vec<String>, Option<Labels>)> {
        let mut names = BTreeMap::new();
        let clashes = self.listed.iter().filter_map(|(id, name)| {
            let earlier = names.insert(id.key, name).filter(|earlier| *earlier != name)?;
            Some(format!("the categories {earlier:?} and {name:?} have one id, and so one label"))
        });
        warnings.extend(clashes.reduce(|first, _| first));
        let unlisted = || self.used.values().filter(|(id, ..)| !names.contains_key(&id.key));
        if let Some((_, text, _)) = unlisted().next().filter(|_| !names.is_empty()) {
            let count: u64 = unlisted().map(|(.., count)| count).sum();
            warnings.push(format!(
                "{count} annotation(s) have a category that is not listed, such as {text}"
            ));
        }
        let named_use = unlisted().find(|(id, ..)| id.is_name);
        if self.listed.iter().any(|(id, _)| id.is_name) || (names.is_empty() && named_use.is_some())
        {
            let (mut classes, mut labels) = (Vec::new(), Labels::new());
            let mut unlisted: Vec<_> = unlisted().map(|(id, text, _)| (id.key, text)).collect();
            unlisted.sort_by_key(|&(_, text)| text);
            for (key, name) in
                self.listed.iter().map(|(id, _)| (id.key, names[&id.key])).chain(unlisted)
            {
                labels.entry(key).or_insert_with(|| {
                    classes.push(name.clone());
                    classes.len() as i64 - 1
                });
            }
            return Ok((classes, Some(labels)));
        } else if let Some((_, text, _)) = named_use {
            let cause =
                format!("a \"category_id\" is {text:?}, but the ids of categories are numbers");
            return Err(Error::data(cause).remedy("Give each annotation the id of its category."));
        }
        let mut classes = Vec::new();
        if let Some(id) = names.keys().find(|id| !(0..=MAX_CLASS_ID).contains(*id)) {
            warnings.push(format!("classes is empty, since it cannot have a place {id}"));
        } else {
            for (id, name) in names {
                classes.resize(id as usize, String::new());
                classes.push(name.clone());
            }
        }
        Ok((classes, None))
    }
}
