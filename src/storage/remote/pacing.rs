//! How fast new connections are made to one host.
//!
//! A small server queues only five connections that it has not yet accepted. TCP tries the rest
//! again after a second, and then ever more slowly. So new connections are spaced out, and are held
//! back while earlier ones are late.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::types::{Interrupt, Result, lock};

const GAP: Duration = Duration::from_millis(2);
/// No connection is made while this many are late with their first answer.
const BACKLOG: usize = 4;
/// One that has waited this long holds no others back any more.
const GIVEN_UP: Duration = Duration::from_secs(2);
/// After this long without a request, the server may have closed the idle connections.
const FORGOTTEN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Pacing {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// About how many connections can be used again, and when the last became free.
    idle: usize,
    freed: Option<Instant>,
    /// When each new connection that has had no answer was begun, and when the last of all was.
    unanswered: Vec<Instant>,
    begun: Option<Instant>,
    /// The least time that one has waited.
    quickest: Option<Duration>,
}

/// A request's use of a connection.
pub(super) struct Turn {
    pacing: Arc<Pacing>,
    /// When it was begun, if the connection is new and has had no answer.
    begun: Option<Instant>,
    /// Whether the connection can serve another request.
    pub is_reusable: bool,
}

impl Pacing {
    /// Waits until a connection is free, or another may be made.
    pub fn turn(self: &Arc<Self>) -> Result<Turn> {
        let turn = |begun| Ok(Turn { pacing: Arc::clone(self), begun, is_reusable: false });
        let mut state = lock(&self.state);
        if state.freed.take_if(|freed| freed.elapsed() > FORGOTTEN).is_some() {
            (state.idle, state.quickest) = (0, None);
        }
        while state.idle == 0 {
            let now = Instant::now();
            state.unanswered.retain(|&begun| now - begun < GIVEN_UP);
            let is_late =
                |&begun: &Instant| state.quickest.is_none_or(|quickest| now - begun > 2 * quickest);
            let is_backed_up = state.unanswered.get(BACKLOG - 1).is_some_and(is_late);
            if !is_backed_up && state.begun.is_none_or(|last| now - last >= GAP) {
                state.unanswered.push(now);
                state.begun = Some(now);
                self.changed.notify_one();
                return turn(Some(now));
            }
            Interrupt::check()?;
            let pause = if is_backed_up { Interrupt::TICK } else { GAP };
            state =
                self.changed.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner).0;
        }
        state.idle -= 1;
        turn(None)
    }
}

impl Turn {
    pub fn note_answer(&mut self) {
        let Some(begun) = self.begun.take() else { return };
        let (mut state, waited) = (lock(&self.pacing.state), begun.elapsed());
        state.unanswered.retain(|&other| other != begun);
        state.quickest = Some(state.quickest.map_or(waited, |quickest| quickest.min(waited)));
        self.pacing.changed.notify_one();
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = lock(&self.pacing.state);
        state.unanswered.retain(|&other| Some(other) != self.begun);
        if self.is_reusable {
            (state.idle, state.freed) = (state.idle + 1, Some(Instant::now()));
        }
        self.pacing.changed.notify_one();
    }
}
