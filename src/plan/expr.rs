//! Expressions: a field, and the ops that follow it.

use std::fmt;
use std::sync::Arc;

use super::Objects;
use crate::ops::roles::{BatchOp, BuiltIn};
use crate::ops::{AxisPadding, Fill, registry};
use crate::{Dataset, Op};

/// How a column's values are made. A string stands for [`field`] of it.
///
/// An expression that is cloned is still computed once for each sample, draws included, while two
/// calls of [`then`](Self::then) draw independently.
///
/// ```
/// use flatbatch::field;
/// use flatbatch::ops::{DecodeImage, RandomResizedCrop};
///
/// let photo = field("image").then(DecodeImage::new());
/// let large = photo.then(RandomResizedCrop::new(224));
/// let small = photo.then(RandomResizedCrop::new(96).scale((0.05, 0.3)));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Expr(pub(super) Arc<Node>);

pub(super) enum Node {
    /// The first of these that the record has.
    Field(Vec<String>),
    Apply {
        input: Expr,
        op: Arc<dyn BuiltIn>,
    },
    Inputs(Vec<Expr>),
    Views {
        input: Expr,
        n: usize,
    },
    Stack(Vec<Expr>),
    Follow {
        follower: Expr,
        leader: Expr,
        how: FollowOptions,
    },
    Objects(Objects),
    Batch(Arc<dyn BatchOp>),
    /// A record of `data`, or else of the loader's dataset. An op that takes a part reads a field.
    RandomRecord {
        data: Option<Dataset>,
        lanes: Option<u64>,
    },
}

/// How a value follows its leader, for [`Expr::follow_with`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FollowOptions {
    pub(super) mask: bool,
    pub(super) fill: Option<Fill>,
    pub(super) scale: Option<u32>,
}

impl FollowOptions {
    /// Those of [`Expr::follow`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Treats an image as a mask even if it is not raw.
    pub fn mask(self, mask: bool) -> Self {
        Self { mask, ..self }
    }

    /// What the follower is padded with, such as the class that a loss ignores. By default, 0 for a
    /// mask, and else the leader's fill.
    pub fn fill(self, fill: impl Into<Fill>) -> Self {
        Self { fill: Some(fill.into()), ..self }
    }

    /// The follower has `scale` times the leader's height and width, as in super-resolution. Only
    /// crops and flips can then be repeated.
    pub fn scale(self, scale: u32) -> Self {
        Self { scale: (scale != 1).then_some(scale), ..self }
    }
}

/// Starts an expression from a field of the dataset.
pub fn field(name: impl Into<String>) -> Expr {
    Expr(Arc::new(Node::Field(vec![name.into()])))
}

/// Starts an expression from the first of these fields that each record has.
pub fn first_field(names: impl IntoIterator<Item = impl Into<String>>) -> Expr {
    Expr(Arc::new(Node::Field(names.into_iter().map(Into::into).collect())))
}

/// Starts an expression from several others, for an op with several inputs.
///
/// The op gets [`Value::Parts`](crate::Value::Parts) of them, in order, named `"0"`, `"1"` and so
/// on. If one is missing, so is the whole.
pub fn inputs(exprs: impl IntoIterator<Item = impl Into<Expr>>) -> Expr {
    Expr(Arc::new(Node::Inputs(exprs.into_iter().map(Into::into).collect())))
}

/// Makes views of different chains, for a column of `[views, rows, ...]`. Later ops apply to each.
pub fn stack(exprs: impl IntoIterator<Item = impl Into<Expr>>) -> Expr {
    Expr(Arc::new(Node::Stack(exprs.into_iter().map(Into::into).collect())))
}

impl Expr {
    pub(crate) fn from_batch_op(op: impl BatchOp) -> Self {
        Self(Arc::new(Node::Batch(Arc::new(op))))
    }

    /// This expression, and then `op`.
    pub fn then(&self, op: impl Op) -> Self {
        self.then_shared(registry::adopt(Arc::new(op)))
    }

    /// Runs the ops after it `n` times, each with its own draws, for a column of `[n, rows, ...]`.
    ///
    /// ```
    /// use flatbatch::{Dataset, Dense, Loader, field};
    ///
    /// let numbers = field("_index").views(3);
    /// let mut loader = Loader::builder(Dataset::range(2)?).column("x", numbers).batch_size(2).build()?;
    /// let batch = loader.epoch().next().unwrap()?;
    /// assert_eq!(batch.column::<Dense<i64>>("x")?.values(), [0, 1, 0, 1, 0, 1]);
    /// # Ok::<(), flatbatch::Error>(())
    /// ```
    pub fn views(&self, n: usize) -> Self {
        Self(Arc::new(Node::Views { input: self.clone(), n }))
    }

    /// Repeats the geometry that `leader` drew on this image, raw mask, float boxes, array or
    /// [`Objects`].
    pub fn follow(&self, leader: &Self) -> Self {
        self.follow_with(leader, FollowOptions::new())
    }

    /// The same, for a mask that is not a raw image. It is never blended, and is padded with 0.
    pub fn follow_as_mask(&self, leader: &Self) -> Self {
        self.follow_with(leader, FollowOptions::new().mask(true))
    }

    /// The same, with options.
    ///
    /// ```
    /// use flatbatch::ops::{DecodeImage, RandomCrop};
    /// use flatbatch::{FollowOptions, field};
    ///
    /// let low = field("low").then(DecodeImage::new()).then(RandomCrop::new(48));
    /// let high = field("high").then(DecodeImage::new()).follow_with(&low, FollowOptions::new().scale(4));
    /// ```
    pub fn follow_with(&self, leader: &Self, how: FollowOptions) -> Self {
        Self(Arc::new(Node::Follow { follower: self.clone(), leader: leader.clone(), how }))
    }

    /// Splits the expression into what comes before its trailing padding ops, and those in order.
    pub(super) fn without_padding(&self) -> (&Self, Vec<AxisPadding>) {
        let (mut expr, mut paddings) = (self, Vec::new());
        while let Node::Apply { input, op } = &*expr.0
            && let Some(padding) = op.roles().pads
        {
            paddings.insert(0, padding);
            expr = input;
        }
        (expr, paddings)
    }

    /// Whether it is a part of a batch op, which has no row for each sample.
    pub(super) fn is_for_a_batch(&self) -> bool {
        matches!(&*self.0, Node::Apply { input, .. } if matches!(*input.0, Node::Batch(_)))
    }

    /// The field that it is, if it has no ops.
    pub(crate) fn field_name(&self) -> Option<&str> {
        if let Node::Field(names) = &*self.0 { names.first().map(String::as_str) } else { None }
    }

    pub(super) fn then_shared(&self, op: Arc<dyn BuiltIn>) -> Self {
        if let Node::Apply { input, op: before } = &*self.0
            && let Node::Inputs(exprs) = &*input.0
            && let Some((value, stacks)) = op.roles().fills.zip(before.roles().stacks)
        {
            let filled = exprs.iter().enumerate().map(|(number, expr)| {
                let ops = stacks.filling(value, number, exprs.len());
                ops.into_iter().fold(expr.clone(), |expr, op| expr.then_shared(op))
            });
            return inputs(filled).then_shared(Arc::clone(before));
        }
        Self(Arc::new(Node::Apply { input: self.clone(), op }))
    }
}

impl From<&str> for Expr {
    fn from(name: &str) -> Self {
        field(name)
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Node::Field(names) => write!(f, "field({:?})", names.join("\", \"")),
            Node::Apply { input, op } => write!(f, "{input:?}.{}()", op.name()),
            Node::Inputs(exprs) => write!(f, "inputs({exprs:?})"),
            Node::Views { input, n } => write!(f, "{input:?}.views({n})"),
            Node::Stack(exprs) => write!(f, "stack({exprs:?})"),
            Node::Follow { follower, leader, .. } => write!(f, "{follower:?}.follow({leader:?})"),
            Node::Objects(objects) => write!(f, "objects({:?})", objects.parts),
            Node::RandomRecord { .. } => write!(f, "random_record()"),
            Node::Batch(op) => write!(f, "{}()", op.name()),
        }
    }
}
