//! Which batch comes next, and which epoch each pass is.

use crate::order::{Position, Schedule};
use crate::types::{Error, ErrorKind, Result};

pub(super) struct Cursor {
    schedule: Schedule,
    pass: Option<Pass>,
    /// Where the next pass begins.
    next_pass: Position,
    /// Why it begins there.
    choice: Choice,
    /// What a saved state holds.
    place: Position,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    InTurn,
    Named,
    Restored,
}

struct Pass {
    /// `None` once it has ended.
    upcoming: Option<Position>,
    /// Whether a batch or an error has come of it, or another pass has been chosen since.
    settled: bool,
}

impl Cursor {
    pub fn new(schedule: Schedule) -> Self {
        let start = Position::default();
        Self { schedule, pass: None, next_pass: start, choice: Choice::InTurn, place: start }
    }

    pub fn start(&mut self) {
        let upcoming = Some(self.next_pass).filter(|at| self.schedule.steps_from(at.offset) > 0);
        self.pass = Some(Pass { upcoming, settled: false });
        if upcoming.is_none() {
            self.next_pass = self.next_pass.next_epoch();
            (self.place, self.choice) = (self.next_pass, Choice::InTurn);
        }
    }

    /// The step that this pass takes next, unless it has ended.
    pub fn upcoming(&self) -> Result<Option<Position>> {
        let unstarted = || Error::new(ErrorKind::Usage, "no epoch has been started");
        self.pass.as_ref().map(|pass| pass.upcoming).ok_or_else(unstarted)
    }

    /// Notes that the upcoming batch has been handed out.
    pub fn advance(&mut self) {
        let Some(taken) = self.take() else { return };
        let after = self.schedule.after(taken);
        if self.choice == Choice::InTurn {
            self.place = after;
        }
        if let Some(pass) = self.pass.as_mut().filter(|_| after.epoch == taken.epoch) {
            pass.upcoming = Some(after);
        }
    }

    /// Ends the pass, which still counts.
    pub fn fail(&mut self) {
        self.take();
    }

    pub fn place(&self) -> Position {
        self.place
    }

    pub fn set_epoch(&mut self, epoch: u64, step: u64) -> Result<()> {
        let steps = self.schedule.steps_from(0);
        if step > steps {
            return Err(Error::spec(format!("there is no step {step} in an epoch of {steps}")));
        }
        if !(self.choice == Choice::Restored && (epoch, step) == (self.next_pass.epoch, 0)) {
            let offset = step.saturating_mul(self.schedule.stride()).min(self.schedule.records);
            self.choose(Position { epoch, offset }, Choice::Named);
        }
        Ok(())
    }

    pub fn restore(&mut self, position: Position) {
        self.choose(position, Choice::Restored);
    }

    fn choose(&mut self, position: Position, choice: Choice) {
        (self.next_pass, self.choice) = (position, choice);
        self.place = self.schedule.settle(position);
        self.pass.iter_mut().for_each(|pass| pass.settled = true);
    }

    fn take(&mut self) -> Option<Position> {
        let pass = self.pass.as_mut()?;
        let taken = pass.upcoming.take()?;
        if !std::mem::replace(&mut pass.settled, true) {
            (self.next_pass, self.choice) = (taken.next_epoch(), Choice::InTurn);
        }
        Some(taken)
    }
}
