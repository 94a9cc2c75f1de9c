//! `flatbatch inspect`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::fields::{self, Profile};
use super::input::Input;
use super::terminal::{Terminal, counted, with_commas};
use super::{default_spec, mix};
use crate::types::{Number, Result, ValueType};
use crate::{Dataset, Field, Scratch};

/// The most records whose labels are counted in a sharded dataset, where each takes a read.
const MAX_COUNTED: u64 = 200_000;
/// With more values than this, a field is not one of labels.
const MAX_CLASSES: usize = 1 << 20;
const CLASSES_SHOWN: usize = 20;
const WIDTH: usize = 100;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Print only the spec, to be saved in a file
    #[arg(long)]
    spec: bool,
}

/// How often each label occurs.
struct Classes {
    field: String,
    records: u64,
    /// Each label, its name and its count.
    counts: Vec<(i64, String, u64)>,
}

pub(super) fn run(arguments: &Arguments, terminal: &Terminal) -> Result<()> {
    let job = arguments.input.job()?;
    let data = job.open()?;
    let fields = fields::survey(&data);
    let spec = job.spec.clone().unwrap_or_else(|| default_spec::training(&job.source, &fields));
    let parts = mix::parts(&job.parse_spec(&spec, &data)?, &job.source)?;
    if arguments.spec {
        return terminal.print_json(&pretty_json(&spec, 0, 0));
    }
    let (shards, classes) = (data.source().sharding().map(|all| all.count()), classes(&data));
    let holds = |field: &Profile| field.media.map(|media| media.field());
    if terminal.is_json {
        let fields = fields.iter().map(|field| {
            json!({"name": field.name, "type": field.value_type.to_string(), "holds": holds(field),
                "missing": field.has_missing, "examples": field.examples})
        });
        let classes = classes.map(|Classes { field, records, counts }| {
            let entry =
                |(label, name, count)| json!({"label": label, "name": name, "count": count});
            let counts: Vec<_> = counts.into_iter().map(entry).collect();
            json!({"field": field, "records": records, "counts": counts})
        });
        return terminal.report(&json!({"format": data.format(), "records": data.len(),
            "shards": shards, "fields": fields.collect::<Vec<_>>(), "classes": classes, "mix": parts, "spec": spec}));
    }

    let mut facts = Vec::from_iter(data.format().map(|format| ["format".into(), format.into()]));
    facts.push(["records".to_owned(), with_commas(data.len())]);
    facts.extend(shards.map(|shards| ["shards".to_owned(), with_commas(shards)]));
    terminal.table(facts)?;
    parts.iter().try_for_each(|parts| mix::print(parts, terminal))?;
    terminal.line("")?;
    let row = |field: &Profile| {
        let kind = match (holds(field), &field.value_type) {
            (Some(media), ValueType::Text) => format!("text, {media} file's name"),
            (Some(media), _) => format!("bytes, {media}"),
            (None, kind) => kind.to_string().trim_start_matches("an image of ").to_owned(),
        };
        let gaps = if field.has_missing { ", some missing" } else { "" };
        [field.name.clone(), kind + gaps, field.examples.join("   ")]
    };
    let head = ["field", "type", "examples"].map(String::from);
    terminal.table([head].into_iter().chain(fields.iter().map(row)))?;
    if let Some(classes) = classes {
        print_classes(classes, data.len(), terminal)?;
    }
    terminal.line("")?;
    terminal.line(match job.spec {
        Some(_) => "The spec:",
        None => "A spec to start from, which --spec prints alone:",
    })?;
    terminal.print_json(&pretty_json(&spec, 0, 0))
}

fn classes(data: &Dataset) -> Option<Classes> {
    let is_labels = |field: &Field| {
        let Some((dtype, shape)) = field.value_type.tensor() else { return false };
        Field::names_labels(&field.name) && dtype.whole_range().is_some() && shape.len() <= 1
    };
    let (field, names) = (data.fields().iter().position(is_labels)?, data.classes());
    let named = (0..).zip(&names).filter(|(_, name)| !name.is_empty());
    let mut counts: BTreeMap<i64, u64> = named.map(|(label, _)| (label, 0)).collect();
    let most = if data.source().sharding().is_none() { u64::MAX } else { MAX_COUNTED };
    let (mut scratch, mut records) = (Scratch::default(), 0);
    for index in fields::spread_indices(data, most) {
        scratch.reset();
        match data.source().read(data.record(index), field, &scratch) {
            Ok(crate::Value::Array(labels)) => Number::all_of(labels)
                .for_each(|label| *counts.entry(label.to_f64() as i64).or_default() += 1),
            Err(error) if error.kind() != crate::ErrorKind::Data => break,
            _ => {}
        }
        records += 1;
        if counts.len() > MAX_CLASSES {
            return None;
        }
    }
    let name = |label: i64| names.get(usize::try_from(label).ok()?).cloned();
    let counts = counts.into_iter().map(|(label, n)| (label, name(label).unwrap_or_default(), n));
    Some(Classes { field: data.fields()[field].name.clone(), records, counts: counts.collect() })
}

fn print_classes(classes: Classes, all: u64, terminal: &Terminal) -> Result<()> {
    let Classes { field, records, mut counts } = classes;
    let among = match records < all {
        true => format!(", counted in {}", counted(records, "record")),
        false => String::new(),
    };
    let (number, hidden) = (counts.len(), counts.len().saturating_sub(CLASSES_SHOWN));
    terminal.line("")?;
    let noun = if number == 1 { "class" } else { "classes" };
    terminal.line(format_args!("{} {noun} in {field}{among}", with_commas(number as u64)))?;
    if hidden > 0 {
        counts.sort_by_key(|&(.., count)| std::cmp::Reverse(count));
        counts.drain(CLASSES_SHOWN / 2..CLASSES_SHOWN / 2 + hidden);
    }
    let digits = counts.iter().map(|&(.., count)| with_commas(count).len()).max().unwrap_or(0);
    let row = |(label, name, count)| {
        [format!("{label:>5}"), name, format!("{:>digits$}", with_commas(count))]
    };
    let mut rows: Vec<_> = counts.into_iter().map(row).collect();
    if hidden > 0 {
        let more = format!("{} more", with_commas(hidden as u64));
        rows.insert(CLASSES_SHOWN / 2, ["  ...".to_owned(), more, String::new()]);
    }
    terminal.table(rows)
}

/// JSON as a person would write it: whatever fits in a line stays in one. `taken` is how much of
/// the first line is used already.
fn pretty_json(value: &Value, indent: usize, taken: usize) -> String {
    let inner = indent + 2;
    let entry = |key: String, item| format!("{key}{}", pretty_json(item, inner, inner + key.len()));
    let member = |(name, item)| entry(format!("{}: ", json!(name)), item);
    let (open, entries, close): (_, Vec<_>, _) = match value {
        Value::Object(all) => ('{', all.iter().map(member).collect(), '}'),
        Value::Array(all) => {
            ('[', all.iter().map(|item| entry(String::new(), item)).collect(), ']')
        }
        _ => return value.to_string(),
    };
    let line = format!("{open}{}{close}", entries.join(", "));
    if indent > 0 && taken + line.len() < WIDTH && !line.contains('\n') {
        return line;
    }
    let (between, outer) = (format!("\n{:inner$}", ""), format!("\n{:indent$}", ""));
    format!("{open}{between}{}{outer}{close}", entries.join(&format!(",{between}")))
}
