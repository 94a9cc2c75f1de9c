//! Files with Pillow's pixels, from `tests/reference/jpeg.py`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Answer {
    pub name: String,
    pub file: Vec<u8>,
    /// Plane after plane. Empty if Pillow refuses the file.
    pub pixels: Vec<u8>,
    pub width: u32,
    pub height: u32,
}

impl Answer {
    pub fn crop(&self, [x, y, width, height]: [u32; 4]) -> Vec<u8> {
        let planes = self.pixels.chunks((self.width * self.height) as usize);
        let rows = planes.flat_map(|plane| {
            plane.chunks(self.width as usize).skip(y as usize).take(height as usize)
        });
        rows.map(|row| &row[x as usize..][..width as usize]).collect::<Vec<_>>().concat()
    }
}

/// Past the harness's capture, so that a skipped test does not pass unseen.
fn skip<T>(reason: &str) -> Option<T> {
    let test = std::thread::current();
    let line = format!("SKIPPED {}: {reason}\n", test.name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

fn ask(arguments: &[&str], input: &str) -> Option<Vec<Answer>> {
    let Some(python) = std::env::var_os("FLATBATCH_TEST_PYTHON") else {
        return skip("FLATBATCH_TEST_PYTHON is not set");
    };
    let mut command = Command::new(python);
    command.arg(Path::new(ROOT).join("tests/reference/jpeg.py")).args(arguments);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "the reference script failed");

    let number =
        |rest: &mut &[u8]| u32::from_le_bytes(rest.split_off(..4).unwrap().try_into().unwrap());
    let (mut rest, mut answers) = (&output.stdout[..], Vec::new());
    while !rest.is_empty() {
        let [name, file, pixels] = [(); 3].map(|()| {
            let len = number(&mut rest) as usize;
            rest.split_off(..len).unwrap().to_vec()
        });
        let (name, width, height) =
            (String::from_utf8(name).unwrap(), number(&mut rest), number(&mut rest));
        answers.push(Answer { name, file, pixels, width, height });
    }
    assert!(!answers.is_empty());
    Some(answers)
}

pub fn read(paths: &[PathBuf], reduction: u32) -> Option<Vec<Answer>> {
    let lines: Vec<_> = paths.iter().map(|path| path.to_str().unwrap()).collect();
    ask(&["read", &reduction.to_string()], &lines.join("\n"))
}

/// The answers for files that a test has made. `folder` is its own name for where they are put.
pub fn judge(folder: &str, files: &[Vec<u8>], reduction: u32) -> Option<Vec<Answer>> {
    let folder =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{folder}-{}", std::process::id()));
    std::fs::create_dir_all(&folder).unwrap();
    let paths: Vec<_> = (0..files.len()).map(|i| folder.join(i.to_string())).collect();
    paths.iter().zip(files).for_each(|(path, file)| std::fs::write(path, file).unwrap());
    let answers = read(&paths, reduction);
    std::fs::remove_dir_all(folder).unwrap();
    answers
}

/// Files of odd sizes and every sampling, quality, restart interval and kind of scan.
pub fn generate(seed: u32, count: u32) -> Option<Vec<Answer>> {
    ask(&["generate", &seed.to_string(), &count.to_string()], "")
}

/// Every file in the shared data that begins as a JPEG does.
pub fn shared_files() -> Option<Vec<PathBuf>> {
    let mut waiting = vec![Path::new(ROOT).join("../shared/data")];
    if !waiting[0].is_dir() {
        return skip("there is no ../shared/data");
    }
    let mut files = Vec::new();
    while let Some(path) = waiting.pop() {
        if path.is_dir() {
            waiting.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if std::fs::read(&path).unwrap().starts_with(&[0xFF, 0xD8, 0xFF]) {
            files.push(path);
        }
    }
    files.sort();
    Some(files)
}
