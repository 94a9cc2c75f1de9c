//! A label file. Each line is a class and then, as shares of the image's width and height, a box's
//! centre and size, a polygon's corners, or a box and its keypoints.

use std::ops::RangeInclusive;

use crate::source::formats::shared::label_files::{Annotation, Labelled};
use crate::types::{Error, Result};

/// Where coordinates may lie. Ultralytics allows the same hundredth for rounding.
const INSIDE: RangeInclusive<f64> = -0.01..=1.01;
/// COCO's visibility for a point that is labelled and can be seen.
const VISIBLE: f64 = 2.0;

/// The lines that are not blank, trimmed, each with its number from 1.
pub(super) fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.trim_end().split('\r')).map(str::trim);
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

/// What a dataset's lines must keep to.
pub(super) struct Rules {
    /// 0 if they are not known.
    classes: usize,
    /// How many an object has, and whether each has 2 numbers or 3.
    pub keypoints: Option<(usize, usize)>,
}

impl Rules {
    pub fn new(classes: usize, kpt_shape: Option<[u64; 2]>) -> Result<Self> {
        let keypoints = kpt_shape.map(|shape| match shape {
            [count @ 1..=0xffff, each @ (2 | 3)] => Ok((count as usize, each as usize)),
            _ => Err(Error::spec(format!("kpt_shape is {shape:?}"))
                .remedy("Give the number of keypoints, and then 2 or 3, as in [17, 3].")),
        });
        Ok(Self { classes, keypoints: keypoints.transpose()? })
    }

    /// The objects of an image of that height and width.
    pub fn parse(&self, text: &str, (height, width): (u32, u32)) -> Result<Labelled> {
        let object = |(number, line)| {
            let object = self.object(line, [width.into(), height.into()]);
            object.map_err(|error| error.at(format_args!("line {number}")))
        };
        Ok(Labelled { size: None, objects: numbered(text).map(object).collect::<Result<_>>()? })
    }

    fn object(&self, line: &str, sides: [f64; 2]) -> Result<Annotation> {
        let number = |word: &str| {
            word.parse::<f64>().ok().filter(|number| number.is_finite()).ok_or_else(|| {
                Error::data(format!("{:?} is not a number", format!("{word:.40}"))).remedy(
                    "Write the class's number and then the coordinates, with spaces between \
                             them and with decimal points.",
                )
            })
        };
        let numbers = line.split_whitespace().map(number).collect::<Result<Vec<_>>>()?;
        let (label, rest) = (self.label(numbers[0])?, &numbers[1..]);
        let mut object = Annotation { label, ..Annotation::default() };
        match (self.keypoints, rest.len()) {
            (None, 4) => object.corners = corners(rest, sides)?,
            (None, count @ 6..) if count.is_multiple_of(2) => {
                check_inside(rest)?;
                object.polygon =
                    rest.iter().zip(sides.iter().cycle()).map(|(a, b)| a * b).collect();
                let along = |axis| object.polygon.iter().copied().skip(axis).step_by(2);
                let [left, top] = [0, 1].map(|axis| along(axis).fold(f64::MAX, f64::min));
                let [right, bottom] = [0, 1].map(|axis| along(axis).fold(f64::MIN, f64::max));
                object.corners = [left, top, right, bottom];
            }
            (Some((count, each)), given) if given == 4 + count * each => {
                object.corners = corners(rest, sides)?;
                let points = rest[4..].chunks(each).map(|point| keypoint(point, sides));
                object.keypoints = points.collect::<Result<_>>()?;
            }
            (Some((count, each)), _) => {
                let (given, wanted) = (numbers.len(), 5 + count * each);
                return Err(Error::data(format!(
                    "it has {given} numbers, but a class, a box and {count} keypoints are {wanted}"
                ))
                .remedy("Correct the line, or kpt_shape."));
            }
            (None, _) => {
                let given = numbers.len();
                return Err(Error::data(format!(
                    "it has {given} number(s), but a class and a box are 5, and a class and a polygon \
                     are 7, 9, 11 and so on"
                ))
                .remedy("Correct the line. For keypoints, give kpt_shape."));
            }
        }
        Ok(object)
    }

    fn label(&self, class: f64) -> Result<i64> {
        if class.fract() != 0.0 || !(0.0..1e15).contains(&class) {
            return Err(Error::data(format!("its class is {class}, not a whole number from 0")));
        } else if self.classes > 0 && class >= self.classes as f64 {
            let cause =
                format!("its class is {class}, but the classes are 0 to {}", self.classes - 1);
            return Err(Error::data(cause).remedy("Correct the line, or the names of the classes."));
        }
        Ok(class as i64)
    }
}

fn check_inside(coordinates: &[f64]) -> Result<()> {
    let Some(outside) = coordinates.iter().find(|share| !INSIDE.contains(share)) else {
        return Ok(());
    };
    Err(Error::data(format!("the coordinate {outside} is not from 0 to 1"))
        .remedy("Divide pixels by the image's width and height. For keypoints, give kpt_shape."))
}

/// The corners of the box whose centre and size are the first four `numbers`.
fn corners(numbers: &[f64], [across, down]: [f64; 2]) -> Result<[f64; 4]> {
    check_inside(&numbers[..4])?;
    let (x, y, half_width, half_height) =
        (numbers[0], numbers[1], numbers[2] / 2.0, numbers[3] / 2.0);
    if half_width < 0.0 || half_height < 0.0 {
        return Err(Error::data("its box has a negative width or height"));
    }
    let (left, right) = ((x - half_width) * across, (x + half_width) * across);
    Ok([left, (y - half_height) * down, right, (y + half_height) * down])
}

/// Without a visibility, a negative coordinate marks a point that is not labelled.
fn keypoint(point: &[f64], [across, down]: [f64; 2]) -> Result<[f32; 3]> {
    let implied = if point[0] < 0.0 || point[1] < 0.0 { 0.0 } else { VISIBLE };
    let visibility = point.get(2).copied().unwrap_or(implied).max(0.0);
    if visibility > 0.0 {
        check_inside(&point[..2])?;
    }
    let point = [point[0] * across, point[1] * down, visibility];
    Ok(point.map(|number| number.clamp(f32::MIN.into(), f32::MAX.into()) as f32))
}
