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
    /// `None` once its end has been reported, or another position has been chosen.
    epoch: Option<u64>,
}

impl Cursor {
    pub fn new(batcher: Arc<dyn Batcher>) -> Self {
        let start = Position::default();
        Self { batcher, pass: None, next_pass: start, chosen_by: ChosenBy::Default, saved: start }
    }

    pub fn start(&mut self) {
        let upcoming = Some(self.next_pass).filter(|&at| self.batcher.has_step(at));
        self.pass = Some(Pass { upcoming, is_counted: false, epoch: Some(self.next_pass.epoch) });
        if upcoming.is_none() {
            self.next_pass = self.next_pass.next_epoch();
            (self.saved, self.chosen_by) = (self.next_pass, ChosenBy::Default);
        }
    }

    /// The step that this pass takes next, unless it has ended.
    pub fn upcoming(&mut self) -> Result<Option<Position>> {
        let unstarted = || Error::new(ErrorKind::Usage, "no epoch has been started");
        let pass = self.pass.as_mut().ok_or_else(unstarted)?;
        pass.epoch = pass.upcoming.and(pass.epoch);
        Ok(pass.upcoming)
    }

    /// The epoch of the pass that is under way, or else of the next.
    pub fn epoch(&self) -> u64 {
        self.pass.as_ref().and_then(|pass| pass.epoch).unwrap_or(self.next_pass.epoch)
    }

    pub fn next_pass(&self) -> Position {
        self.next_pass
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
        self.pass.iter_mut().for_each(|pass| pass.epoch = None);
    }

    pub fn saved(&self) -> Position {
        self.saved
    }

    pub fn set_epoch(&mut self, epoch: u64, step: u64) -> Result<()> {
        let start = self.batcher.start_of(epoch, step).ok_or_else(|| {
            let steps = self.batcher.steps_from(Position { epoch, offset: 0 });
            Error::spec(format!("there is no step {step} in an epoch of {steps}"))
        })?;
        if !(self.chosen_by == ChosenBy::LoadState && (epoch, step) == (self.next_pass.epoch, 0)) {
            self.choose(start, ChosenBy::SetEpoch);
        }
        Ok(())
    }

    pub fn restore(&mut self, position: Position) {
        self.choose(position, ChosenBy::LoadState);
    }

    fn choose(&mut self, position: Position, chosen_by: ChosenBy) {
        (self.next_pass, self.chosen_by) = (position, chosen_by);
        self.saved = self.batcher.normalised(position);
        self.pass.iter_mut().for_each(|pass| (pass.is_counted, pass.epoch) = (true, None));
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
