//! `random_horizontal_flip` and `random_vertical_flip`.

use serde::Deserialize;

use crate::ops::arguments::check_probability;
use crate::types::{Result, ValueType};
use crate::{Op, Sample, Value};

macro_rules! flip {
    ($(#[$doc:meta])* $name:ident, $axis:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            p: f64,
        }

        impl $name {
            /// Flips half of the images.
            pub fn new() -> Self {
                Self { p: 0.5 }
            }

            setters! {
                /// The chance of a flip.
                p: f64,
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }

        impl Op for $name {
            fn output(&self, input: &ValueType) -> Result<ValueType> {
                check_probability(self.p)?;
                input.as_image().map(ValueType::Image)
            }

            fn apply<'a>(&'a self, value: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>> {
                let mut image = value.into_image(sample)?;
                if sample.rng().chance(self.p) {
                    image.geometry.$axis.flip();
                }
                Ok(image.into())
            }

            fn is_random(&self) -> bool {
                true
            }

            fn is_lazy(&self) -> bool {
                true
            }
        }
    };
}

flip! {
    /// Swaps left and right, at random.
    RandomHorizontalFlip, x
}

flip! {
    /// Swaps top and bottom, at random.
    RandomVerticalFlip, y
}
