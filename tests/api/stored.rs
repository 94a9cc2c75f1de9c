//! What users have stored keeps its meaning. These numbers guard against change, so they can never
//! be updated: that the shuffle is a good one is tested beside its code.

use flatbatch::{
    Array, DType, Dataset, Dense, Error, Loader, Op, Sample, State, Value, ValueType, field,
};

struct Draw;

impl Op for Draw {
    fn output(&self, _: &ValueType) -> Result<ValueType, Error> {
        Ok(ValueType::scalar(DType::I64))
    }

    fn apply<'a>(&'a self, _: Value<'a>, sample: &mut Sample<'a>) -> Result<Value<'a>, Error> {
        Ok(Array::new(&[], sample.scratch().copy(&[sample.rng().below(1000) as i64])?)?.into())
    }

    fn is_random(&self) -> bool {
        true
    }
}

#[test]
fn a_state_of_version_1_resumes_at_the_same_records_and_draws() {
    for (records, fingerprint, wanted) in [
        (10, 8_983_567_425_618_104u64, [[0, 8, 3], [170, 476, 957]]),
        (
            1_000_000_000,
            8_906_694_895_089_767,
            [[2_379_620, 30_145_001, 765_241_138], [997, 670, 36]],
        ),
    ] {
        let builder = Loader::builder(Dataset::range(records).unwrap()).shuffle(true).seed(7);
        let builder = builder.column("index", "_index").column("draw", field("_index").then(Draw));
        let mut loader = builder.batch_size(3).build().unwrap();
        let saved = format!(r#"{{"version":1,"fingerprint":{fingerprint},"epoch":2,"offset":4}}"#);
        loader.load_state(&serde_json::from_str::<State>(&saved).unwrap()).unwrap();
        let batch = loader.epoch().next().unwrap().unwrap();
        let columns =
            ["index", "draw"].map(|name| batch.column::<Dense<i64>>(name).unwrap().values());
        assert_eq!(columns, wanted);
    }
}
