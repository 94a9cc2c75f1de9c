//! A slab's pages. The hooks are told when they are mapped and unmapped.

use std::ops::Deref;
use std::sync::Arc;

use crate::sys::{Hooks, Pages};

#[derive(Debug)]
pub(super) struct Mapping {
    pages: Pages,
    /// With the process that they belong to, since a child of `fork` must not call them.
    hooks: Option<(Arc<dyn Hooks>, u32)>,
}

impl Mapping {
    pub fn new(pages: Pages, hooks: Option<&Arc<dyn Hooks>>) -> Self {
        hooks.iter().for_each(|hooks| hooks.slab_mapped(pages.start(), pages.size()));
        Self { pages, hooks: hooks.map(|hooks| (Arc::clone(hooks), std::process::id())) }
    }
}

impl Deref for Mapping {
    type Target = Pages;

    fn deref(&self) -> &Pages {
        &self.pages
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Some((hooks, _)) = self.hooks.take_if(|(_, process)| *process == std::process::id())
        {
            hooks.slab_unmapped(self.start(), self.size());
        }
    }
}
