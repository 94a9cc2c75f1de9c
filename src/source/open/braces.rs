//! Brace patterns, such as `train-{000..099}.tar` and `{a,b}.tar`.

use crate::types::{Error, Result};

const MAX_NAMES: u64 = 20_000_000;
const MAX_BRACES: usize = 64;

/// Calls `each` with every name that `pattern` stands for. The last braces vary fastest.
pub(crate) fn expand(pattern: &str, each: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
    let refusal = |cause: String| Error::spec(format!("the pattern {pattern:?} {cause}"));
    if pattern.matches('{').count() > MAX_BRACES {
        return Err(refusal(format!("has more than {MAX_BRACES} braces")));
    }
    if count(pattern) > MAX_NAMES {
        return Err(refusal(format!("stands for more than {MAX_NAMES} names")));
    }
    walk(&mut String::new(), pattern, each)
}

fn walk(name: &mut String, rest: &str, each: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
    let Some((before, choices, after)) = first_braces(rest) else {
        return each(&format!("{name}{rest}"));
    };
    let kept = name.len();
    name.push_str(before);
    for choice in 0..choices.len() {
        walk(name, &(choices.get(choice) + after), each)?;
    }
    name.truncate(kept);
    Ok(())
}

fn count(pattern: &str) -> u64 {
    let Some((_, choices, after)) = first_braces(pattern) else { return 1 };
    let own = match choices {
        Choices::Words(words) => words.into_iter().map(count).fold(0, u64::saturating_add),
        numbers => numbers.len(),
    };
    own.saturating_mul(count(after))
}

enum Choices<'p> {
    Words(Vec<&'p str>),
    Numbers { first: u32, last: u32, step: u32, width: usize },
}

impl Choices<'_> {
    fn len(&self) -> u64 {
        match *self {
            Self::Words(ref words) => words.len() as u64,
            Self::Numbers { first, last, step, .. } => u64::from(first.abs_diff(last) / step) + 1,
        }
    }

    fn get(&self, choice: u64) -> String {
        match *self {
            Self::Words(ref words) => words[choice as usize].to_owned(),
            Self::Numbers { first, last, step, width } => {
                let far = choice as u32 * step;
                format!("{:0width$}", if first <= last { first + far } else { first - far })
            }
        }
    }
}

/// The first braces that hold a range or a list, with the text around them. Others are plain text.
fn first_braces(pattern: &str) -> Option<(&str, Choices<'_>, &str)> {
    pattern.match_indices('{').find_map(|(open, _)| {
        let (mut depth, mut words, mut start) = (0, Vec::new(), open + 1);
        for (at, byte) in pattern.bytes().enumerate().skip(open) {
            depth += i32::from(byte == b'{') - i32::from(byte == b'}');
            if depth == 0 || (depth == 1 && byte == b',') {
                words.push(&pattern[start..at]);
                start = at + 1;
            }
            if depth == 0 {
                let choices =
                    if let [range] = words[..] { numbers(range)? } else { Choices::Words(words) };
                return Some((&pattern[..open], choices, &pattern[start..]));
            }
        }
        None
    })
}

fn numbers(range: &str) -> Option<Choices<'static>> {
    let (first, rest) = range.split_once("..")?;
    let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
    let padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if padded { first.len().max(last.len()) } else { 0 };
    let step = step.parse::<u32>().ok()?.max(1);
    Some(Choices::Numbers { first: first.parse().ok()?, last: last.parse().ok()?, step, width })
}
