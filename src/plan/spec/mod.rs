//! The JSON spec that every language shares, read into expressions and settings.

mod order;
mod resources;
mod settings;
mod source;

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

pub use order::{Batcher, RecordKey, Sampler};
pub(crate) use order::{BatcherKind, KeySource, SamplerKind};
pub use settings::OnError;
pub(crate) use settings::Settings;

use super::Objects;
use super::expr::{Expr, FollowOptions, Node, field, inputs, stack};
use crate::ops::roles::BuiltIn;
use crate::ops::{Fill, registry};
use crate::sys::Interpreter;
use crate::types::{Error, Result, json, unknown};
use crate::{Dataset, Op};

const VERSION: u64 = 1;
/// Far above any real pipeline. It bounds the depth of recursion.
const MAX_OPS: usize = 1000;

/// What a loader is to do.
#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub data: Dataset,
    pub columns: Vec<(String, Expr)>,
    pub sampler: Option<Sampler>,
    pub batcher: Option<Batcher>,
    pub settings: Settings,
    /// What runs the Python code among its ops and sources.
    pub interpreter: Option<Arc<dyn Interpreter>>,
}

/// What is passed beside a spec, since JSON cannot hold it.
#[derive(Default)]
pub(crate) struct Given {
    /// It replaces the spec's `source`.
    pub data: Option<Dataset>,
    /// The spec can name these besides the built-in ops.
    pub ops: Vec<Arc<dyn Op>>,
    /// The spec can refer to these by number.
    pub datasets: Vec<Dataset>,
    /// What runs the Python code among a pack's ops.
    pub interpreter: Option<Arc<dyn Interpreter>>,
}

impl Given {
    fn dataset(&self, number: usize) -> Result<Dataset> {
        let count = self.datasets.len();
        let lacking = || {
            Error::spec(format!("there is no dataset {number} among the {count} beside the spec"))
        };
        self.datasets.get(number).cloned().ok_or_else(lacking)
    }
}

/// A column or a named value in JSON: where it starts, and its ops.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    field: Option<Value>,
    value: Option<String>,
    inputs: Option<Vec<Value>>,
    stack: Option<Vec<Value>>,
    objects: Option<Map<String, Value>>,
    block_mask: Option<registry::BatchOpArguments>,
    random_record: Option<RandomRecordArguments>,
    #[serde(default)]
    ops: Vec<Map<String, Value>>,
}

/// The ops that shape the plan, and so are not in the registry.
const PLAN_OPS: [&str; 2] = ["views", "follow"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ViewsArguments {
    n: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FollowArguments {
    expr: Value,
    #[serde(default)]
    mask: bool,
    fill: Option<Fill>,
    scale: Option<u32>,
}

/// With neither `source` nor `dataset`, it draws from the loader's own dataset.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RandomRecordArguments {
    source: Option<Value>,
    dataset: Option<usize>,
    lanes: Option<u64>,
}

impl Spec {
    /// A spec with no column yet, and the default settings.
    pub fn new(data: Dataset) -> Self {
        Self {
            data,
            columns: Vec::new(),
            sampler: None,
            batcher: None,
            settings: Settings::default(),
            interpreter: None,
        }
    }

    pub fn from_json(text: &str, given: &Given) -> Result<Self> {
        let spec = json::parse("spec", text)?;
        if !spec.is_object() {
            return Err(Error::spec("a spec is a JSON object, with a \"source\" and \"columns\""));
        }
        if let Some(version) = spec.get("version").filter(|version| **version != VERSION) {
            return Err(Error::spec(format!("the spec is of version {version}, not {VERSION}"))
                .remedy("Upgrade flatbatch."));
        }
        let settings: Settings = json::typed("option", &spec)?;
        let empty = Map::new();
        let mut reader = Reader::new(spec.get("values"), &empty, given)?;
        let listed =
            spec.get("columns").ok_or_else(|| Error::spec("the spec has no \"columns\""))?;
        let columns = reader.columns("", listed)?;
        let entry = |key| spec.get(key).filter(|entry| !entry.is_null());
        let sampler =
            entry("sampler").map(|entry| reader.sampler(entry).map_err(|e| e.at("sampler")));
        let batcher =
            entry("batcher").map(|entry| reader.batcher(entry).map_err(|e| e.at("batcher")));
        let (sampler, batcher) = (sampler.transpose()?, batcher.transpose()?);

        let data = match (given.data.clone(), spec.get("source")) {
            (Some(data), _) => data,
            (None, Some(source)) => given.open(source)?,
            (None, None) => {
                return Err(Error::spec("the spec has no \"source\"").remedy(
                    "Add one, such as {\"path\": \"imagenet/train\"}, or pass a dataset.",
                ));
            }
        };
        Ok(Self { data, columns, sampler, batcher, settings, interpreter: None })
    }
}

/// An expression, and the number of its ops.
type Chain = (Expr, usize);

struct Reader<'r> {
    values: &'r Map<String, Value>,
    /// `None` while the value is being read.
    known: HashMap<String, Option<Chain>>,
    given: &'r Given,
}

impl<'r> Reader<'r> {
    /// Reads all `values`, used or not. `empty` stands for them if there are none.
    fn new(
        values: Option<&'r Value>,
        empty: &'r Map<String, Value>,
        given: &'r Given,
    ) -> Result<Self> {
        let values = values.map_or(Some(empty), Value::as_object);
        let values = values.ok_or_else(|| Error::spec("\"values\" must be an object"))?;
        let mut reader = Reader { values, known: HashMap::new(), given };
        values.keys().try_for_each(|name| reader.value(name).map(drop))?;
        Ok(reader)
    }

    /// Flattens nested columns. Their names are joined with dots, and a list's are its positions.
    fn columns(&mut self, prefix: &str, listed: &Value) -> Result<Vec<(String, Expr)>> {
        let entries: Vec<_> = match listed {
            Value::Object(entries) => entries.iter().map(|(k, entry)| (k.clone(), entry)).collect(),
            Value::Array(entries) => (0usize..).map(|at| at.to_string()).zip(entries).collect(),
            _ => {
                let cause = format!("\"columns\" is {listed}, not an object or a list");
                return Err(Error::spec(cause));
            }
        };
        let mut flat = Vec::new();
        for (key, entry) in entries {
            let name = format!("{prefix}{key}");
            let only =
                |key| entry.get(key).filter(|_| entry.as_object().is_some_and(|e| e.len() == 1));
            // Only Python hands such columns out differently.
            if let Some(group) = only("per_sample") {
                let columns = self.columns(&format!("{name}."), group)?;
                if let Some((name, _)) = columns.iter().find(|(_, expr)| expr.is_for_a_batch()) {
                    let cause =
                        format!("column {name:?} belongs to a whole batch, not to a sample");
                    return Err(Error::spec(cause).remedy("Take it out of per_sample."));
                }
                flat.extend(columns);
                continue;
            }
            match only("columns").or(entry.is_array().then_some(entry)) {
                Some(group) => flat.extend(self.columns(&format!("{name}."), group)?),
                None => {
                    let (expr, _) = self.chain(&format!("column {name:?}"), entry)?;
                    flat.push((name, expr));
                }
            }
        }
        Ok(flat)
    }

    fn value(&mut self, name: &str) -> Result<Chain> {
        match self.known.get(name) {
            Some(Some(chain)) => return Ok(chain.clone()),
            Some(None) => return Err(Error::spec(format!("value {name:?} is made from itself"))),
            None if self.known.len() == MAX_OPS => {
                return Err(Error::spec(format!("there are more than {MAX_OPS} values")));
            }
            None => {}
        }
        let names = || self.values.keys().map(String::as_str);
        let entry = self.values.get(name).ok_or_else(|| unknown("value", name, names()))?;
        self.known.insert(name.to_owned(), None);
        let chain = self.chain(&format!("value {name:?}"), entry)?;
        self.known.insert(name.to_owned(), Some(chain.clone()));
        Ok(chain)
    }

    fn chain(&mut self, location: &str, entry: &Value) -> Result<Chain> {
        if let Some(name) = entry.as_str() {
            return Ok((field(name), 0));
        }
        let entry: Entry = json::typed("key", entry).map_err(|error| error.at(location))?;
        let mut starts = Vec::new();
        match entry.field {
            Some(Value::String(name)) => starts.push((field(name), 0)),
            Some(names) => {
                let names = json::typed("field", &names).map_err(|error| error.at(location))?;
                starts.push((Expr(Arc::new(Node::Field(names))), 0));
            }
            None => {}
        }
        if let Some(name) = entry.value {
            starts.push(self.value(&name).map_err(|error| error.at(location))?);
        }
        let joins: [fn(Vec<Expr>) -> Expr; 2] = [inputs, stack];
        for (entries, join) in [entry.inputs, entry.stack].into_iter().zip(joins) {
            let Some(entries) = entries else { continue };
            let chains = entries.iter().map(|entry| self.chain(location, entry));
            let (exprs, counts): (Vec<_>, Vec<_>) = chains.collect::<Result<_>>()?;
            starts.push((join(exprs), counts.into_iter().max().unwrap_or(0)));
        }
        if let Some(parts) = entry.objects {
            starts.push(self.objects(location, parts)?);
        }
        starts.extend(entry.block_mask.map(|op| (Expr::from_batch_op(op), 0)));
        if let Some(arguments) = entry.random_record {
            let record = self.random_record(arguments);
            starts.push((record.map_err(|error| error.at("random_record").at(location))?, 0));
        }
        let Ok([(mut expr, mut count)]) = <[Chain; 1]>::try_from(starts) else {
            return Err(Error::spec("it must start from one \"field\" or one \"value\"")
                .remedy("In their place, it can have \"inputs\", \"stack\", \"objects\", \"random_record\" or \"block_mask\".")
                .at(location));
        };
        for mut arguments in entry.ops {
            count += 1;
            let Some(Value::String(name)) = arguments.shift_remove("op") else {
                let cause = format!("{location}, op {count}: its \"op\" is not a name");
                return Err(Error::spec(cause));
            };
            if count > MAX_OPS {
                return Err(Error::spec(format!("{location} has more than {MAX_OPS} ops")));
            }
            let location = format!("{location}, op {count} ({name})");
            let located = |error: Error| error.at(&location);
            expr = match name.as_str() {
                "views" => {
                    let given = json::typed("argument", &arguments.into());
                    let ViewsArguments { n } = given.map_err(located)?;
                    expr.views(n)
                }
                "follow" => {
                    let given = json::typed("argument", &arguments.into());
                    let FollowArguments { expr: leader, mask, fill, scale } =
                        given.map_err(located)?;
                    let how = FollowOptions { mask, fill, scale: None }.scale(scale.unwrap_or(1));
                    expr.follow_with(&self.chain(&location, &leader)?.0, how)
                }
                _ => {
                    let input = self.with_arguments(&location, expr, &name, &mut arguments)?;
                    input.then_shared(self.op(&name, arguments).map_err(located)?)
                }
            };
        }
        Ok((expr, count))
    }

    /// The input of the op `name`: `expr`, gathered with those of its arguments that are entries.
    /// Each of them is replaced by its position.
    fn with_arguments(
        &mut self,
        location: &str,
        expr: Expr,
        name: &str,
        arguments: &mut Map<String, Value>,
    ) -> Result<Expr> {
        let mut all = vec![expr];
        for &key in registry::expression_arguments(name) {
            let is_entry = |given: &&mut Value| {
                given.is_string() || (given.is_object() && given.get("input").is_none())
            };
            if let Some(given) = arguments.get_mut(key).filter(is_entry) {
                all.push(self.chain(&format!("{location}, {key}"), given)?.0);
                *given = serde_json::json!({ "input": all.len() - 1 });
            }
        }
        Ok(if all.len() == 1 { all.remove(0) } else { inputs(all) })
    }

    fn objects(&mut self, location: &str, parts: Map<String, Value>) -> Result<Chain> {
        let (mut objects, mut count) = (Objects::new(), 0);
        for (name, entry) in parts {
            if name == "flip_pairs" {
                let pairs: Vec<_> = json::typed("pair", &entry)
                    .map_err(|error| error.at(format_args!("{location}, flip_pairs")))?;
                objects = objects.flip_pairs(pairs);
            } else {
                let (part, its_count) = self.chain(location, &entry)?;
                (objects, count) = (objects.part(name, part), count.max(its_count));
            }
        }
        Ok((objects.build(), count))
    }

    fn random_record(&self, arguments: RandomRecordArguments) -> Result<Expr> {
        let data = match (arguments.source, arguments.dataset) {
            (Some(_), Some(_)) => return Err(Error::spec("it has a \"source\" and a \"dataset\"")),
            (Some(source), _) => Some(self.given.open(&source)?),
            (_, number) => number.map(|number| self.given.dataset(number)).transpose()?,
        };
        Ok(Expr(Arc::new(Node::RandomRecord { data, lanes: arguments.lanes })))
    }

    fn op(&self, name: &str, arguments: Map<String, Value>) -> Result<Arc<dyn BuiltIn>> {
        // The user's ops come first, so that a new built-in op never changes their meaning.
        let names: Vec<_> = self.given.ops.iter().map(|op| op.name()).collect();
        if let Some(found) = names.iter().position(|known| known == name) {
            return match arguments.keys().next() {
                Some(argument) => Err(unknown("argument", argument, [])),
                None => Ok(registry::adopt(Arc::clone(&self.given.ops[found]))),
            };
        }
        let known = registry::names().chain(names.iter().map(String::as_str)).chain(PLAN_OPS);
        registry::make(name, &arguments.into()).ok_or_else(|| unknown("op", name, known))?
    }
}
