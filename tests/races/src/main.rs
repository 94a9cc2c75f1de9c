//! Works the pool, the loader and its I/O threads from many threads. `scripts/races` runs it under
//! ThreadSanitizer.

use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use flatbatch::{
    Array, Batch, DType, Dataset, Dense, Error, ErrorKind, Field, Loader, OnError, Pool, Result,
    Scratch, Source, Strings, Value, ValueType,
};

const RECORDS: u64 = 200;
const WIDTH: usize = 1024;

/// A record is a row and a name, both made of its number. One in fifty is bad.
struct Numbers;

impl Source for Numbers {
    fn records(&self) -> u64 {
        RECORDS
    }

    fn fields(&self) -> Vec<Field> {
        let row = Field::new("row", ValueType::array(DType::I64, &[WIDTH]));
        vec![row, Field::new("name", ValueType::Text)]
    }

    fn read<'a>(&'a self, record: u64, field: usize, scratch: &'a Scratch) -> Result<Value<'a>> {
        match field {
            _ if record % 50 == 49 => Err(Error::data("it is smudged")),
            0 => Ok(Array::new(&[WIDTH], scratch.filled(WIDTH, record as i64)?)?.into()),
            _ => Ok(Value::Text(scratch.text(&record.to_string())?)),
        }
    }
}

fn numbers() -> Result<flatbatch::Builder> {
    let builder = Loader::builder(Dataset::new(Numbers)?).column("row", "row");
    Ok(builder.column("name", "name").on_error(OnError::Skip).max_error_rate(1.0).shuffle(true))
}

fn check(batch: &Batch) -> Result<()> {
    let (rows, names) = (batch.column::<Dense<i64>>("row")?, batch.column::<Strings>("name")?);
    for row in 0..batch.rows() {
        let number: i64 = names.row(row).parse().expect("a name is a number");
        assert!(rows.row(row).iter().all(|&value| value == number));
    }
    Ok(())
}

fn batches_are_let_go_on_another_thread() -> Result<()> {
    for (threads, batch_size) in [(4, 16), (16, 1)] {
        let mut loader = numbers()?.threads(threads).batch_size(batch_size).build()?;
        let (send, receive) = mpsc::sync_channel(3);
        let checker = thread::spawn(move || receive.iter().try_for_each(|batch| check(&batch)));
        for taken in [usize::MAX, 3, usize::MAX] {
            for batch in loader.epoch().take(taken) {
                send.send(batch?).expect("the checker is there");
            }
        }
        drop((loader, send));
        checker.join().expect("the batches are right")?;
    }
    Ok(())
}

fn memory_runs_out_and_comes_back() -> Result<()> {
    let mut loader = numbers()?.threads(4).batch_size(16).memory_limit(1 << 20).build()?;
    for _ in 0..3 {
        let held: Result<Vec<_>> = loader.epoch().collect();
        assert_eq!(held.err().map(|error| error.kind()), Some(ErrorKind::MemoryLimit));
        loader.epoch().try_for_each(|batch| check(&batch?))?;
    }
    Ok(())
}

fn one_pool_serves_many_threads() -> Result<()> {
    let pool = Pool::new(Numbers.fields().into_iter().map(|f| (f.name, f.value_type)), 1)?;
    let fill = |number: i64| {
        let mut arena = pool.arena(1)?;
        arena.dense_mut::<i64>("row")?.fill(number);
        arena.set_text("name", 0, &number.to_string())?;
        check(&arena.finish()?)
    };
    thread::scope(|scope| {
        let fillers = [(); 4].map(|()| scope.spawn(|| (0..100).try_for_each(fill)));
        fillers.into_iter().try_for_each(|filler| filler.join().expect("the batches are right"))
    })
}

/// Two loaders share compressed tars and a small cache. Each is then closed from another thread.
fn shards_are_fetched_and_evicted(folder: &str) -> Result<()> {
    let data = flatbatch::OpenOptions::new().cache_limit(128 << 10).open(folder)?;
    let read = |seed| {
        let builder = Loader::builder(data.clone()).column("n", "cls").shuffle(true).seed(seed);
        let mut loader = builder.lanes(2).threads(3).batch_size(4).build()?;
        for _ in 0..2 {
            let mut seen = Vec::new();
            for batch in loader.epoch() {
                seen.extend_from_slice(batch?.column::<Dense<i64>>("n")?.values());
            }
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..data.len() as i64));
        }
        loader.epoch().next().transpose()?;
        thread::scope(|scope| {
            scope.spawn(|| loader.close());
            loader.stats().map(drop)
        })
    };
    thread::scope(|scope| {
        let other = scope.spawn(|| read(1));
        read(0).and(other.join().expect("each record comes once"))
    })
}

/// The control: it reads batches that it has let go of, while workers fill their memory again.
fn planted_race() -> Result<()> {
    let mut loader = numbers()?.threads(2).batch_size(4).build()?;
    let mut earlier = None;
    for batch in loader.epoch().take(20) {
        let values = batch?.column::<Dense<i64>>("row")?.values().as_ptr();
        thread::sleep(Duration::from_millis(20));
        // SAFETY: none. The pool keeps the pages mapped, and that is all.
        earlier.replace(values).map(|stale| unsafe { stale.read_volatile() });
    }
    Ok(())
}

fn main() -> Result<()> {
    match &*env::args().nth(1).expect("a folder of tars, or --planted") {
        "--planted" => planted_race(),
        folder => {
            batches_are_let_go_on_another_thread()?;
            memory_runs_out_and_comes_back()?;
            one_pool_serves_many_threads()?;
            shards_are_fetched_and_evicted(folder)
        }
    }
}
