//! The nodes of a footer's schema.

use super::thrift::Thrift;
use crate::source::formats::shared::columnar::element::{Annotation, LogicalType, Physical, UNITS};
use crate::source::formats::shared::columnar::schema::Node;
use crate::types::{DType, Result};

/// In the order of their converted types.
const INTEGERS: [DType; 8] = {
    use DType::{I8, I16, I32, I64, U8, U16, U32, U64};
    [U8, U16, U32, U64, I8, I16, I32, I64]
};

pub(super) fn read(thrift: &mut Thrift<&[u8]>) -> Result<Node> {
    let (mut node, mut physical, mut width) = (Node::default(), None, 0);
    thrift.fields(|thrift, id| {
        match id {
            1 => physical = Some(thrift.size()?),
            2 => width = thrift.int()?.max(0) as u64,
            3 => node.repetition = thrift.size()?,
            4 => node.name = String::from_utf8_lossy(thrift.binary()?).into_owned(),
            5 => node.children = thrift.size()?,
            6 => read_converted(&mut node.annotation, thrift)?,
            7 => node.annotation.scale = thrift.int()?,
            10 => read_logical(&mut node.annotation, thrift)?,
            _ => {}
        }
        Ok(())
    })?;
    let physical =
        physical.filter(|_| node.children == 0).map(|number| Physical::new(number, width));
    Ok(Node { physical: physical.transpose()?, ..node })
}

fn read_converted(annotation: &mut Annotation, thrift: &mut Thrift<&[u8]>) -> Result<()> {
    annotation.logical = match thrift.int()? {
        0 | 4 | 19 => LogicalType::Text,
        1 | 2 => LogicalType::Map,
        3 => LogicalType::List,
        5 => LogicalType::Decimal,
        6 => LogicalType::Time("days"),
        time @ 7..=10 => {
            annotation.is_time_of_day = time <= 8;
            LogicalType::Time(UNITS[1 + (time as usize - 7) % 2])
        }
        integer @ 11..=18 => LogicalType::Number(INTEGERS[integer as usize - 11]),
        _ => LogicalType::Plain,
    };
    Ok(())
}

fn read_logical(annotation: &mut Annotation, thrift: &mut Thrift<&[u8]>) -> Result<()> {
    thrift.fields(|thrift, kind| {
        let (mut first, mut signed, mut unit) = (0, true, UNITS[1]);
        thrift.fields(|thrift, id| match (kind, id) {
            (5 | 10, 1) => thrift.int().map(|value| first = value),
            (10, 2) => thrift.bool().map(|value| signed = value),
            (7 | 8, 2) => thrift.fields(|_, id| {
                unit = UNITS[id.clamp(1, 3) as usize];
                Ok(())
            }),
            _ => Ok(()),
        })?;
        annotation.logical = match kind {
            1 | 4 | 12 => LogicalType::Text,
            2 => LogicalType::Map,
            3 => LogicalType::List,
            5 => {
                annotation.scale = first;
                LogicalType::Decimal
            }
            6 => LogicalType::Time("days"),
            7 | 8 => {
                annotation.is_time_of_day = kind == 7;
                LogicalType::Time(unit)
            }
            10 => {
                let size = first.clamp(8, 64).ilog2() as usize - 3;
                LogicalType::Number(INTEGERS[4 * usize::from(signed) + size])
            }
            11 => LogicalType::Null,
            15 => LogicalType::Number(DType::F16),
            _ => annotation.logical,
        };
        Ok(())
    })
}
