//! Which batch comes next, and which epoch each pass is.

use std::sync::Arc;

use crate::batching::{Batcher, Position};
use crate::types::{Error, ErrorKind, Result};

pub(super) struct Cursor {
    batcher: Arc<dyn Batcher>,
    pass: Option<Pass>,
    /// Where the next pass begins.
    next_pass: Position,
    chosen_by: ChosenBy,
    /// What a saved state holds.
    saved: Position,
}

/// What decided where the next pass begins.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ChosenBy {
    /// It is the epoch after the current one.
    Default,
    SetEpoch,
    LoadState,
}

struct Pass {
    /// The step that it takes next, or `None` once it has ended.
    upcoming: Option<Position>,
    /// Whether `next_pass` is up to date. A pass counts as an epoch only once it gives something.
    is_counted: bool,
}

impl Cursor {
    pub fn new(batcher: Arc<dyn Batcher>) -> Self {
        let start = Position::default();
        Self { batcher, pass: None, next_pass: start, chosen_by: ChosenBy::Default, saved: start }
    }

    pub fn start(&mut self) {
        let upcoming = Some(self.next_pass).filter(|&at| self.batcher.steps_from(at) > 0);
        self.pass = Some(Pass { upcoming, is_counted: false });
        if upcoming.is_none() {
            self.next_pass = self.next_pass.next_epoch();
            (self.saved, self.chosen_by) = (self.next_pass, ChosenBy::Default);
        }
    }

    /// The step that this pass takes next, unless it has ended.
    pub fn upcoming(&self) -> Result<Option<Position>> {
        let unstarted = || Error::new(ErrorKind::Usage, "no epoch has been started");
        self.pass.as_ref().map(|pass| pass.upcoming).ok_or_else(unstarted)
    }

    /// Notes that the upcoming batch has been handed out, and that the step after it is at `next`.
    pub fn advance(&mut self, next: Position) {
        let Some(taken) = self.take() else { return };
        if self.chosen_by == ChosenBy::Default {
            self.saved = next;
        }
        if let Some(pass) = self.pass.as_mut().filter(|_| next.epoch == taken.epoch) {
            pass.upcoming = Some(next);
        }
    }

    /// Ends the pass, which still counts.
    pub fn fail(&mut self) {
        self.take();
    }

    pub fn saved(&self) -> Position {
        self.saved
    }

    pub fn set_epoch(&mut self, epoch: u64, step: u64) -> Result<()> {
        let steps = self.batcher.steps_from(Position { epoch, offset: 0 });
        if step > steps {
            return Err(Error::spec(format!("there is no step {step} in an epoch of {steps}")));
        }
        if !(self.chosen_by == ChosenBy::LoadState && (epoch, step) == (self.next_pass.epoch, 0)) {
            self.choose(self.batcher.start_of(epoch, step), ChosenBy::SetEpoch);
        }
        Ok(())
    }

    pub fn restore(&mut self, position: Position) {
        self.choose(position, ChosenBy::LoadState);
    }

    fn choose(&mut self, position: Position, chosen_by: ChosenBy) {
        (self.next_pass, self.chosen_by) = (position, chosen_by);
        self.saved = self.batcher.normalised(position);
        self.pass.iter_mut().for_each(|pass| pass.is_counted = true);
    }

    fn take(&mut self) -> Option<Position> {
        let pass = self.pass.as_mut()?;
        let taken = pass.upcoming.take()?;
        if !std::mem::replace(&mut pass.is_counted, true) {
            (self.next_pass, self.chosen_by) = (taken.next_epoch(), ChosenBy::Default);
        }
        Some(taken)
    }
}
