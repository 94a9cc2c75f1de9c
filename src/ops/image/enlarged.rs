//! A crop, repeated on a follower that is a whole number of times the size of its leader.

use std::fmt::Debug;
use std::sync::Arc;

use super::Size;
use super::pixels::border::{Border, Window};
use crate::ops::roles::{BuiltIn, Roles};
use crate::types::{Result, Rng, ValueType};
use crate::{Op, Sample, Value};

/// Draws an op's window on a leader of this height and width.
type Draw<T> = fn(&T, (u32, u32), &mut Rng) -> Result<Window>;

#[derive(Debug)]
pub(super) struct Enlarged<T> {
    op: T,
    draw: Draw<T>,
    border: Border,
    scale: u32,
}

impl<T: Op + Debug + Clone> Enlarged<T> {
    pub fn of(op: &T, draw: Draw<T>, border: Border, scale: u32) -> Arc<dyn BuiltIn> {
        Arc::new(Self { op: op.clone(), draw, border, scale })
    }
}

/// The height and width of a follower whose leader has this size.
pub(crate) fn enlarged_size((height, width): (u32, u32), scale: u32) -> Result<(u32, u32)> {
    Size::Exact(height.saturating_mul(scale), width.saturating_mul(scale)).checked()
}

impl<T: Op> Op for Enlarged<T> {
    fn output(&self, _: &ValueType) -> Result<ValueType> {
        unreachable!("follow gives the type")
    }

    fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
        let (image, scale) = (value.into_image(sample)?, self.scale);
        let leader = (image.size().0 / scale, image.size().1 / scale);
        let Window { top, left, size } = (self.draw)(&self.op, leader, sample.rng())?;
        let [top, left] = [top, left].map(|offset| offset * i64::from(scale));
        let window = Window::new(top, left, enlarged_size(size, scale)?);
        Ok(window.cut(image, self.border, sample)?.into())
    }

    fn is_random(&self) -> bool {
        self.op.is_random()
    }
}

impl<T: Op + Debug> BuiltIn for Enlarged<T> {
    fn roles(&self) -> Roles<'_> {
        Roles::lazy()
    }

    fn cache_key(&self) -> Option<String> {
        Some(format!("{:?} times {}", self.op, self.scale))
    }
}
