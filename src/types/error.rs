//! The one error type: where, why, and what to do.

use std::any::Any;
use std::fmt::{self, Display};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::ByteSize;
use crate::sys::{OutOfMemory, is_out_of_files};

/// The result of anything in flatbatch that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The spec or an argument is wrong. This is found before any work is done.
    Spec,
    /// A record or a dataset is bad. Only this kind is ever skipped.
    Data,
    /// Storage failed, even after retries.
    Io,
    /// The work does not fit in `memory_limit`.
    MemoryLimit,
    /// A call came at the wrong time: after `close`, after `fork`, or outside an epoch.
    Usage,
    /// A source or an op panicked, or broke its own declaration.
    Bug,
}

/// A failure, with a message that names the place, the cause and the remedy.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    cause: String,
    remedy: Option<String>,
    step: Option<usize>,
    is_stale: bool,
    carried: Option<Arc<dyn Any + Send + Sync>>,
}

impl Error {
    /// An error whose `cause` is a clause without a full stop.
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self(Box::new(Details {
            kind,
            cause: cause.to_string(),
            remedy: None,
            step: None,
            is_stale: false,
            carried: None,
        }))
    }

    /// A wrong argument, or an op in the wrong place.
    pub fn spec(cause: impl Display) -> Self {
        Self::new(ErrorKind::Spec, cause)
    }

    /// A bad record. The loader adds the column, the op and the record to the message.
    pub fn data(cause: impl Display) -> Self {
        Self::new(ErrorKind::Data, cause)
    }

    /// Adds a sentence that says what to do.
    #[must_use]
    pub fn remedy(mut self, remedy: impl Display) -> Self {
        self.0.remedy = Some(remedy.to_string());
        self
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// An error of ours that has passed through a reader or a writer comes out as it went in.
    pub(crate) fn io(doing: impl Display, error: &io::Error) -> Self {
        let own = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>());
        own.cloned().unwrap_or_else(|| {
            let mut new = Self::new(ErrorKind::Io, format!("{doing}: {error}"));
            new.0.is_stale = error.kind() == io::ErrorKind::StaleNetworkFileHandle;
            match is_out_of_files(error) {
                true => new.remedy("Raise the limit on open files, as with `ulimit -n 4096`."),
                false => new,
            }
        })
    }

    /// Whether another machine removed a file while it was open here. Opening it again may help.
    pub(crate) fn is_stale(&self) -> bool {
        self.0.is_stale
    }

    /// Makes damage that is not one record's own an error that no loader skips.
    pub(crate) fn never_skipped(mut self) -> Self {
        if self.0.kind == ErrorKind::Data {
            self.0.kind = ErrorKind::Io;
        }
        self
    }

    /// Puts `place` in front of the cause, unless that names it already.
    pub(crate) fn naming(self, place: impl Display) -> Self {
        if self.0.cause.contains(&place.to_string()) { self } else { self.at(place) }
    }

    /// Puts `place` in front of the cause.
    pub(crate) fn at(mut self, place: impl Display) -> Self {
        self.0.cause = format!("{place}: {}", self.0.cause);
        self
    }

    pub(crate) fn or_remedy(self, remedy: impl Display) -> Self {
        if self.0.remedy.is_some() { self } else { self.remedy(remedy) }
    }

    /// Blames a step of the plan, unless one is blamed already. Lazy work fails in a later step
    /// than the one that asked for it.
    pub(crate) fn in_step(mut self, step: usize) -> Self {
        self.0.step.get_or_insert(step);
        self
    }

    /// Makes it keep what a binding knows of the failure, such as an exception.
    pub(crate) fn carrying(mut self, carried: Arc<dyn Any + Send + Sync>) -> Self {
        self.0.carried = Some(carried);
        self
    }

    pub(crate) fn carried(&self) -> Option<&dyn Any> {
        Some(&**self.0.carried.as_ref()?)
    }

    pub(crate) fn step(&self) -> Option<usize> {
        self.0.step
    }

    pub(crate) fn cause(&self) -> &str {
        &self.0.cause
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.0.cause.trim_end_matches('.'))?;
        self.0.remedy.iter().try_for_each(|remedy| write!(f, "\n{remedy}"))
    }
}

/// The same as `Display`, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<OutOfMemory> for Error {
    fn from(error: OutOfMemory) -> Self {
        Self::new(ErrorKind::MemoryLimit, format!("{} more is needed", ByteSize(error.wanted)))
    }
}

/// The error for a `name` that is not among `known`, with the nearest match.
pub(crate) fn unknown<'k>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = &'k str>,
) -> Error {
    const LISTED: usize = 40;
    let known: Vec<_> = known.into_iter().collect();
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let guess = nearest
        .filter(|nearest| likeness(nearest) > 0.7)
        .map_or(String::new(), |nearest| format!("Did you mean {nearest:?}? "));
    let choices = match known.len() {
        0 => "There is none to choose from.".to_owned(),
        1..=LISTED => format!("The choices are: {}.", known.join(", ")),
        all => format!("The first of {all} choices are: {}.", known[..LISTED].join(", ")),
    };
    Error::spec(format!("there is no {what} {name:?}")).remedy(guess + &choices)
}

/// Locks a mutex. Panics are caught and reported where they happen, so poison tells nothing new.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
