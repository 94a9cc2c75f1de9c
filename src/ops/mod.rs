//! Ops: each turns one value of a sample into another.
//!
//! Those that torchvision has too have its names, arguments and defaults. Write your own with
//! [`Op`].

/// Declares a chained setter for each optional argument of an op.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty),* $(,)?) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: $type) -> Self {
            self.$name = $name.into();
            self
        }
    )*};
}

/// Implements `Default` for ops whose `new` takes no arguments.
macro_rules! default_is_new {
    ($op:ty) => {
        impl Default for $op {
            fn default() -> Self {
                Self::new()
            }
        }
    };
}

/// Implements `new` for ops that have no fields.
macro_rules! new_without_arguments {
    ($op:ty) => {
        impl $op {
            /// It has no arguments.
            pub fn new() -> Self {
                Self {}
            }
        }
    };
}

/// Implements `BuiltIn` for ops whose only role is to be lazy.
macro_rules! lazy_op {
    ($op:ty) => {
        impl crate::ops::roles::BuiltIn for $op {
            fn roles(&self) -> crate::ops::roles::Roles<'_> {
                crate::ops::roles::Roles::lazy()
            }
        }
    };
}

mod arguments;
mod array;
mod audio;
mod cache;
mod constant;
mod fill_value;
pub(crate) mod flattened;
mod image;
mod masks;
mod objects;
pub(crate) mod op;
mod read;
pub(crate) mod registry;
pub(crate) mod roles;
pub(crate) mod sample;
mod text;
pub(crate) mod value;

pub use array::*;
pub use audio::*;
pub use cache::Cache;
pub use constant::Constant;
pub(crate) use image::pixels::lazy;
pub use image::*;
pub use masks::*;
pub use objects::*;
#[cfg(doc)]
use op::Op;
pub(crate) use read::infer_type::infer_type;
pub use read::*;
pub use text::*;
