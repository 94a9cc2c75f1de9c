//! An Arrow schema as the nodes that Parquet would have, so that both give the same fields.
//!
//! Every field is optional. A list adds a repeated node, and a dictionary stands for its values.

use arrow_schema::{DataType, Schema};

use crate::source::formats::shared::columnar::element::{Annotation, LogicalType, Physical, UNITS};
use crate::source::formats::shared::columnar::schema::{self, Node, OPTIONAL, REPEATED};
use crate::types::{DType, Result};

#[derive(Default)]
pub(super) struct Nodes {
    pub nodes: Vec<Node>,
    /// The name and the type of each column that has no leaf, since it cannot be read.
    pub unreadable: Vec<(String, &'static str)>,
}

impl Nodes {
    pub fn of(schema: &Schema) -> Result<Self> {
        let mut all = Self::default();
        all.nodes.push(Node { children: schema.fields().len() as u64, ..Node::default() });
        for field in schema.fields() {
            all.add(field.name(), field.data_type(), field.name())?;
        }
        Ok(all)
    }

    /// `column` is the name of the column at the top.
    fn add(&mut self, name: &str, data_type: &DataType, column: &str) -> Result<()> {
        schema::check_count(self.nodes.len() / 4)?;
        let node = Node { name: name.to_owned(), repetition: OPTIONAL, ..Node::default() };
        if let DataType::Map(entries, _) = data_type
            && let DataType::Struct(parts) = entries.data_type()
            && parts.len() == 2
        {
            self.add_list(node);
            self.nodes.push(Node { repetition: OPTIONAL, children: 2, ..Node::default() });
            self.add("key", parts[0].data_type(), column)?;
            return self.add("value", parts[1].data_type(), column);
        }
        match data_type {
            DataType::Dictionary(_, values) => self.add(name, values, column)?,
            DataType::Struct(parts) => {
                self.nodes.push(Node { children: parts.len() as u64, ..node });
                parts
                    .iter()
                    .try_for_each(|part| self.add(part.name(), part.data_type(), column))?;
            }
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, _)
            | DataType::Map(item, _) => {
                self.add_list(node);
                self.add("element", item.data_type(), column)?;
            }
            DataType::Union(..) | DataType::RunEndEncoded(..) => {
                let is_union = matches!(data_type, DataType::Union(..));
                self.unreadable.push((
                    column.to_owned(),
                    if is_union { "a union" } else { "run-end encoded values" },
                ));
                self.nodes.push(node);
            }
            _ => {
                let (physical, annotation) = leaf(data_type);
                self.nodes.push(Node { physical: Some(physical), annotation, ..node });
            }
        }
        Ok(())
    }

    fn add_list(&mut self, node: Node) {
        let annotation = Annotation { logical: LogicalType::List, ..Annotation::default() };
        self.nodes.push(Node { children: 1, annotation, ..node });
        self.nodes.push(Node {
            name: "list".into(),
            repetition: REPEATED,
            children: 1,
            ..Node::default()
        });
    }
}

fn leaf(data_type: &DataType) -> (Physical, Annotation) {
    use DataType as T;
    use LogicalType::{Decimal, Null, Number, Plain, Text, Time};
    use Physical::{Binary, Bool, Double, Fixed, Float, Int32, Int64};
    let (width, mut scale) = (data_type.primitive_width().unwrap_or(0) as i32, 0);
    let (physical, logical) = match *data_type {
        T::Null => (Int32, Null),
        T::Boolean => (Bool, Plain),
        T::Int8 => (Int32, Number(DType::I8)),
        T::Int16 => (Int32, Number(DType::I16)),
        T::Int32 => (Int32, Plain),
        T::Int64 | T::Duration(_) => (Int64, Plain),
        T::UInt8 => (Int32, Number(DType::U8)),
        T::UInt16 => (Int32, Number(DType::U16)),
        T::UInt32 => (Int32, Number(DType::U32)),
        T::UInt64 => (Int64, Number(DType::U64)),
        T::Float16 => (Fixed(2), Number(DType::F16)),
        T::Float32 => (Float, Plain),
        T::Float64 => (Double, Plain),
        T::Date32 => (Int32, Time("days")),
        T::Date64 => (Int64, Time(UNITS[1])),
        T::Time32(unit) => (Int32, Time(UNITS[unit as usize])),
        T::Time64(unit) | T::Timestamp(unit, _) => (Int64, Time(UNITS[unit as usize])),
        T::Decimal32(_, own)
        | T::Decimal64(_, own)
        | T::Decimal128(_, own)
        | T::Decimal256(_, own) => {
            scale = own.into();
            (Fixed(width), Decimal)
        }
        T::Utf8 | T::LargeUtf8 | T::Utf8View => (Binary, Text),
        T::Binary | T::LargeBinary | T::BinaryView => (Binary, Plain),
        T::FixedSizeBinary(width) => (Fixed(width), Plain),
        _ => (Fixed(width), Plain),
    };
    let is_time_of_day = matches!(data_type, T::Time32(_) | T::Time64(_));
    (physical, Annotation { logical, scale, is_time_of_day })
}
