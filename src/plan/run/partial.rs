//! Files that are handed to their decoder unread, since it wants only a part of them.

use crate::plan::{Action, DrawnField, Plan};
use crate::storage::{FileName, PartialFile};
use crate::types::{Result, Stage};
use crate::{Sample, Value};

impl Plan {
    /// The file that `step` would read, unless it is better read whole.
    #[inline(never)]
    pub(super) fn partial_file<'a>(
        &'a self,
        step: usize,
        values: &[Value<'a>],
        sample: &Sample<'a>,
    ) -> Result<Option<&'a PartialFile<'a>>> {
        sample.stopwatch.enter(Stage::Read);
        let name = self.file_name(step, values, sample);
        name.map_or(Ok(None), |name| PartialFile::find(name, sample.reads, sample.scratch))
    }

    /// The step that gives the file which `step` decodes, if that may be left unread.
    pub(super) fn partly_read_file(&self, step: usize) -> Option<usize> {
        let step = &self.steps[step];
        step.roles().audio.decoder?;
        let file = self.first_part(step.action.inputs()[0]);
        self.steps[file].is_read_partly.then_some(file)
    }

    fn file_name<'a>(
        &'a self,
        step: usize,
        values: &[Value<'a>],
        sample: &Sample<'a>,
    ) -> Option<FileName<'a>> {
        let (data, record) = match self.draw_of(step) {
            Some(draw) => self.drawn(draw, values).ok()?,
            None => (&self.data, sample.record),
        };
        let stored = |field| data.source().file_of(record, field, sample.scratch);
        match &self.steps[step].action {
            Action::Read { fields, .. } => stored(fields[0]),
            Action::ReadDrawn { field: DrawnField::Stored { field, .. }, .. } => stored(*field),
            _ => {
                let (reader, name) = self.file_reader(step)?;
                let (root, rng) = (data.source().root_of(record), sample.rng.clone());
                reader.file_name(
                    values[name],
                    &Sample { record, root, data: Some(data), rng, ..*sample },
                )
            }
        }
    }
}
