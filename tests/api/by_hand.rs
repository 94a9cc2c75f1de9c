//! Batch structs, and arenas that are filled without a loader.

use flatbatch::{Array, DType, Dense, ErrorKind, Pool, Ragged, Strings, ValueType, batch_struct};

batch_struct! {
    #[derive(Debug)]
    struct Mixed<'a> {
        x: Dense<'a, f32>,
        tokens: Ragged<'a, i32>,
        name: Strings<'a> = "meta.name",
        blob: Strings<'a, [u8]>,
    }
}

fn pool() -> Pool {
    let columns = [
        ("x", ValueType::array(DType::F32, &[2])),
        ("tokens", ValueType::ragged(DType::I32, 2)),
        ("meta.name", ValueType::Text),
        ("blob", ValueType::Bytes),
    ];
    Pool::new(columns, 4).unwrap()
}

#[test]
fn an_arena_filled_by_hand_reads_as_a_struct_and_comes_back_clean() {
    let pool = pool();
    let reader = pool.reader::<Mixed>().unwrap();
    let mut arena = pool.arena(3).unwrap();
    arena.set_array("x", 1, Array::new(&[2], &[1f32, 2.0]).unwrap()).unwrap();
    arena.set_array("tokens", 2, Array::new(&[1, 3], &[7, 8, 9]).unwrap()).unwrap();
    arena.set_array("tokens", 0, Array::new(&[1, 1], &[5]).unwrap()).unwrap();
    arena.set_text("meta.name", 1, "replaced").unwrap();
    arena.set_text("meta.name", 1, "é").unwrap();
    arena.set_bytes("blob", 2, &[0xff]).unwrap();
    let batch = arena.finish().unwrap();
    let Mixed { x, tokens, name, blob } = reader.read(&batch).unwrap();
    assert_eq!((x.values(), x.row_shape()), (&[0.0, 0.0, 1.0, 2.0, 0.0, 0.0][..], &[2][..]));
    assert_eq!((tokens.values(), tokens.offsets()), (&[5, 7, 8, 9][..], &[0, 1, 1, 4][..]));
    assert_eq!((tokens.shape(2), tokens.row(2)), (&[1, 3][..], &[7, 8, 9][..]));
    assert_eq!(name.iter().collect::<Vec<_>>(), ["", "é", ""]);
    assert_eq!(blob.row(2), [0xff]);

    let address = x.values().as_ptr();
    drop(batch);
    let again = pool.arena(2).unwrap().finish().unwrap();
    let Mixed { x, tokens, name, .. } = reader.read(&again).unwrap();
    assert_eq!(x.values().as_ptr(), address);
    assert_eq!((x.values(), tokens.shape(0), name.data()), (&[0.0; 4][..], &[0, 0][..], ""));
}

#[test]
fn a_struct_that_does_not_match_is_refused_once_with_the_reason() {
    batch_struct! {
        #[derive(Debug)]
        struct Misspelt<'a> { _tokens: Ragged<'a, i32> = "token" }
    }
    batch_struct! {
        #[derive(Debug)]
        struct Mistyped<'a> { _tokens: Dense<'a, i32> = "tokens" }
    }
    let pool = pool();
    assert!(pool.reader::<Misspelt>().unwrap_err().to_string().contains("mean \"tokens\""));
    assert!(
        pool.reader::<Mistyped>().unwrap_err().to_string().contains("ragged and holds int32[?, ?]")
    );

    let foreign = self::pool().arena(1).unwrap().finish().unwrap();
    assert_eq!(
        pool.reader::<Mixed>().unwrap().read(&foreign).unwrap_err().kind(),
        ErrorKind::Usage
    );
    assert!(foreign.column::<Strings>("blob").is_err());
}

#[test]
fn a_value_that_does_not_fit_its_column_is_refused() {
    let pool = pool();
    assert!(pool.arena(5).is_err());
    let mut arena = pool.arena(1).unwrap();
    assert!(arena.set_array("x", 0, Array::new(&[3], &[0f32; 3]).unwrap()).is_err());
    assert!(arena.set_array("tokens", 0, Array::new(&[1], &[0]).unwrap()).is_err());
    assert!(arena.set_bytes("meta.name", 0, &[0xff]).is_err());
    assert!(arena.set_text("meta.name", 1, "").is_err());
    assert!(arena.dense_mut::<f64>("x").is_err());
    assert!(Array::new(&[2, 2], &[0; 3]).is_err());
}
