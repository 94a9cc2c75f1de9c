//! Expressions: a field, and the ops that follow it.

use std::fmt;
use std::sync::Arc;

use crate::Op;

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
        op: Arc<dyn Op>,
    },
    Inputs(Vec<Expr>),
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

impl Expr {
    /// This expression, and then `op`.
    pub fn then(&self, op: impl Op) -> Self {
        self.then_shared(Arc::new(op))
    }

    pub(super) fn then_shared(&self, op: Arc<dyn Op>) -> Self {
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
        }
    }
}
