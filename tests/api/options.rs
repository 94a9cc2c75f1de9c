//! Options that Rust sets with builders, where Python and C pass a spec.

use std::collections::BTreeSet;

use flatbatch::ops::Crop;
use flatbatch::{
    Array, Columns, Dataset, Dense, Expr, FollowOptions, Loader, Pack, RandomRecord, field,
};

fn first_batch<T: flatbatch::Element>(data: Dataset, expr: Expr) -> Vec<T> {
    let rows = data.len() as usize;
    let mut loader = Loader::builder(data).column("x", expr).batch_size(rows).build().unwrap();
    let batch = loader.epoch().next().unwrap().unwrap();
    batch.column::<Dense<T>>("x").unwrap().values().to_vec()
}

#[test]
fn a_follower_has_its_own_scale_and_fill() {
    let columns = Columns::new().dense("low", Array::new(&[1, 1, 2], &[1u8, 2]).unwrap()).unwrap();
    let high = Array::new(&[1, 2, 4], &[1u8, 2, 3, 4, 5, 6, 7, 8]).unwrap();
    let data = Dataset::from_columns(columns.dense("high", high).unwrap()).unwrap();
    let low = field("low").then(Crop::new(0, 1, 1, 2));
    let high = field("high").follow_with(&low, FollowOptions::new().mask(true).fill(255).scale(2));
    assert_eq!(first_batch::<u8>(data, high), [3, 4, 255, 255, 7, 8, 255, 255]);
}

#[test]
fn a_packed_column_has_its_own_separator() {
    let tokens = Array::new(&[1, 2], &[5i64, 6]).unwrap();
    let data = Dataset::from_columns(Columns::new().dense("tokens", tokens).unwrap()).unwrap();
    let pack = Pack::new(4).column("ids", "tokens").column("labels", "tokens");
    let rows = data.pack(&pack.separator(9).separator_of("labels", -100.0)).unwrap();
    assert_eq!(first_batch::<i64>(rows.clone(), field("ids")), [5, 6, 9, 0]);
    assert_eq!(first_batch::<i64>(rows, field("labels")), [5, 6, -100, 0]);
}

#[test]
fn a_record_from_any_shard_is_one_of_all() {
    let values = Array::new(&[3], &[7i64, 8, 9]).unwrap();
    let others = Dataset::from_columns(Columns::new().dense("value", values).unwrap()).unwrap();
    let drawn = RandomRecord::from_any_shard(others).field("value");
    let drawn = first_batch::<i64>(Dataset::range(100).unwrap(), drawn);
    assert_eq!(BTreeSet::from_iter(drawn), [7, 8, 9].into());
}
