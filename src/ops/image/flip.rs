//! `random_horizontal_flip` and `random_vertical_flip`.

use std::sync::Arc;

use serde::Deserialize;

use super::{Boxes, Fill, GeometricOp};
use crate::ops::arguments::check_probability;
use crate::ops::roles::BuiltIn;
use crate::types::{Result, Rng, ValueType};
use crate::{Op, Sample, Value};

macro_rules! flip {
    ($(#[$doc:meta])* $name:ident, $axis:ident, $boxes:ident) => {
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

        default_is_new!($name);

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
        }

        impl GeometricOp for $name {
            fn move_boxes(&self, boxes: &mut Boxes<'_>, rng: &mut Rng) -> Result<()> {
                if rng.chance(self.p) {
                    boxes.$boxes();
                }
                Ok(())
            }

            fn enlarged(&self, _scale: u32, _fill: Option<&Fill>) -> Option<Arc<dyn BuiltIn>> {
                Some(Arc::new(self.clone()))
            }
        }
    };
}

flip! {
    /// Swaps left and right, at random.
    RandomHorizontalFlip, x, flip_x
}

flip! {
    /// Swaps top and bottom, at random.
    RandomVerticalFlip, y, flip_y
}
