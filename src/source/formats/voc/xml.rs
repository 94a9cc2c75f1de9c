//! One annotation file. Only `<size>` and each `<object>`'s own name, box and `<difficult>` are read,
//! so the `<part>`s of a person are no objects.

use std::fmt::Display;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

use crate::source::formats::shared::label_files::{Annotation, Labelled};
use crate::types::{Error, Result};

const SIDES: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];
const MAX_DEPTH: usize = 64;

/// The `<object>` that is being read.
#[derive(Default)]
struct Pending {
    name: Option<String>,
    corners: [Option<f64>; 4],
    is_difficult: bool,
}

/// What has been read of a file.
#[derive(Default)]
struct Document {
    has_root: bool,
    /// Height and width. Some tools write 0, or nothing.
    size: [u32; 2],
    pending: Pending,
    objects: Vec<Annotation>,
}

/// `number` gives the number of a class.
pub(super) fn parse(text: &str, mut number: impl FnMut(&str) -> Result<i64>) -> Result<Labelled> {
    let at_line = |offset: u64, error: Error| {
        let before = &text.as_bytes()[..text.len().min(offset as usize)];
        error.at(format_args!("line {}", 1 + memchr::memchr_iter(b'\n', before).count()))
    };
    let invalid = |why: &dyn Display| Error::data(format!("it is not valid XML: {why}"));
    let mut reader = Reader::from_str(text);
    // Tools that fill in a template leave the & of a folder's name as it is.
    reader.config_mut().allow_dangling_amp = true;
    // The name of each element that is open, and where its tag ends.
    let (mut open, mut starts) = (Vec::<String>::new(), Vec::new());
    let (mut document, mut content) = (Document::default(), String::new());
    loop {
        let event = reader.read_event();
        let offset = reader.buffer_position();
        match event.map_err(|why| at_line(reader.error_position(), invalid(&why)))? {
            Event::Start(_) if open.len() == MAX_DEPTH => {
                return Err(at_line(offset, invalid(&format!("it nests over {MAX_DEPTH} deep"))));
            }
            Event::Start(tag) => {
                open.push(String::from_utf8_lossy(tag.local_name().as_ref()).into_owned());
                starts.push(offset);
                content.clear();
            }
            Event::Empty(tag) if open.is_empty() => {
                document.has_root |= tag.local_name().as_ref() == b"annotation";
            }
            Event::Text(part) => content += &String::from_utf8_lossy(&part),
            Event::CData(part) => content += &String::from_utf8_lossy(&part),
            Event::GeneralRef(name) => {
                let written = format!("&{};", String::from_utf8_lossy(&name));
                content += unescape(&written).as_deref().unwrap_or(&written);
            }
            Event::End(_) => {
                let path: Vec<_> = open.iter().map(String::as_str).collect();
                let start = starts.pop().unwrap_or(offset);
                document
                    .close(&path, content.trim(), &mut number)
                    .map_err(|e| at_line(start, e))?;
                open.pop();
                content.clear();
            }
            Event::Eof => break,
            _ => {}
        }
    }
    if let Some(name) = open.last() {
        let cause = format!("the file ends inside <{name:.40}>");
        return Err(at_line(u64::MAX, invalid(&cause)));
    } else if !document.has_root {
        return Err(at_line(0, Error::data("it is no <annotation>, as a Pascal VOC file is")));
    }
    let Document { size: [height, width], objects, .. } = document;
    Ok(Labelled { size: Some((height, width)), objects })
}

impl Document {
    /// Takes in the element at the end of `path`, whose text is `content`.
    fn close(
        &mut self,
        path: &[&str],
        content: &str,
        number: &mut impl FnMut(&str) -> Result<i64>,
    ) -> Result<()> {
        let value = || content.parse::<f64>().ok().filter(|value| (*value as f32).is_finite());
        let shown = || format!("{content:.40}");
        let ["annotation", path @ ..] = path else { return Ok(()) };
        match *path {
            [] => self.has_root = true,
            ["size", side @ ("height" | "width")] => {
                self.size[usize::from(side == "width")] = value().unwrap_or(0.0) as u32;
            }
            ["object", "name"] if content.contains(char::REPLACEMENT_CHARACTER) => {
                return Err(Error::data("the name is not UTF-8").remedy("Save the file as UTF-8."));
            }
            ["object", "name"] => self.pending.name = Some(content.to_owned()),
            ["object", "difficult"] => {
                self.pending.is_difficult = value().is_some_and(|value| value != 0.0)
                    || content.eq_ignore_ascii_case("true");
            }
            ["object", "bndbox", side] if SIDES.contains(&side) => {
                let at = SIDES.iter().take_while(|&&other| other != side).count();
                let wrong = || Error::data(format!("<{side}> is {:?}, not a number", shown()));
                if self.pending.corners[at].replace(value().ok_or_else(wrong)?).is_some() {
                    return Err(Error::data(format!("an object has a second <{side}>"))
                        .remedy("Give each box an <object> of its own."));
                }
            }
            ["object"] => self.objects.push(std::mem::take(&mut self.pending).finish(number)?),
            [_, .., "object"] => {
                return Err(Error::data(format!("an <object> lies inside <{:.40}>", path[0]))
                    .remedy("Put each directly in <annotation>."));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Pending {
    fn finish(self, number: &mut impl FnMut(&str) -> Result<i64>) -> Result<Annotation> {
        let lacking = |what: &str| Error::data(format!("the object has no <{what}>"));
        let name = self.name.filter(|name| !name.is_empty()).ok_or_else(|| lacking("name"))?;
        let mut corners = [0.0; 4];
        for (at, side) in SIDES.iter().enumerate() {
            corners[at] = self.corners[at].ok_or_else(|| lacking(side))?;
        }
        let label = number(&name)?;
        if corners[2] < corners[0] || corners[3] < corners[1] {
            return Err(Error::data(format!("the object's box {corners:?} ends before it begins")));
        }
        Ok(Annotation { label, corners, is_difficult: self.is_difficult, ..Annotation::default() })
    }
}
