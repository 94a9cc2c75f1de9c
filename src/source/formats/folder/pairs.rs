//! Detecting, by their names, folders and files that hold the targets of other records.

/// Words in the name of a folder of a model's inputs, and of one of its targets.
#[rustfmt::skip]
const INPUTS: [&str; 11] = [
    "image", "img", "jpegimage", "pngimage", "leftimg", "photo", "frame", "rgb", "input",
    "imagestr", "original",
];
#[rustfmt::skip]
const TARGETS: [&str; 18] = [
    "mask", "pedmask", "label", "labelstr", "annotation", "ann", "gt", "gtfine", "groundtruth",
    "truth", "seg", "segmap", "segmentation", "segmentationclass", "segmentationobject", "trimap",
    "depth", "target",
];
/// Words that mark a file as a mask, and as the image that belongs to one.
const MASK_WORDS: [&str; 5] = ["mask", "gt", "seg", "segmentation", "label"];
const IMAGE_WORDS: [&str; 7] = ["sat", "img", "image", "rgb", "input", "raw", "original"];
/// How many of one folder's subfolders are remembered.
const MAX_SIBLINGS: usize = 64;

/// Whether an image with this `stem` is named as the mask of another in its folder.
pub(super) fn is_mask(stem: &[u8], has_media: impl Fn(&[u8]) -> bool) -> bool {
    let is_separator = |byte: &u8| b"_-. ".contains(byte);
    let is_marked =
        |word: &[u8]| MASK_WORDS.iter().any(|w| word.eq_ignore_ascii_case(w.as_bytes()));
    let has_image = |before: &[u8], after: &[u8]| {
        IMAGE_WORDS.iter().any(|word| has_media(&[before, word.as_bytes(), after].concat()))
    };
    let (first, last) = (stem.iter().position(is_separator), stem.iter().rposition(is_separator));
    last.is_some_and(|at| {
        is_marked(&stem[at + 1..]) && (has_media(&stem[..at]) || has_image(&stem[..=at], b""))
    }) || first.is_some_and(|at| is_marked(&stem[..at]) && has_image(b"", &stem[at..]))
}

/// A folder that is named like inputs or like targets.
struct NamedFolder {
    path: String,
    is_target: bool,
    /// The other words of its name, such as `train`.
    rest: String,
}

impl NamedFolder {
    fn new(path: &str, name: &str) -> Option<Self> {
        let is_in = |word: &str, words: &[&str]| {
            let word = word.to_ascii_lowercase();
            words.contains(&&*word)
                || word.strip_suffix('s').is_some_and(|one| words.contains(&one))
        };
        let (mut is_target, mut is_input, mut rest) = (false, false, String::new());
        for whole in name.split(|letter: char| !letter.is_ascii_alphabetic()) {
            // `TrainMasks` is two words, but `SegmentationClass` is known as one.
            let is_known = is_in(whole, &TARGETS) || is_in(whole, &INPUTS);
            let joins =
                |a: &u8, b: &u8| is_known || a.is_ascii_uppercase() || b.is_ascii_lowercase();
            for word in whole.as_bytes().chunk_by(joins).map(String::from_utf8_lossy) {
                match () {
                    () if is_in(&word, &TARGETS) => is_target = true,
                    () if is_in(&word, &INPUTS) => is_input = true,
                    () => rest += &word.to_ascii_lowercase(),
                }
            }
        }
        (is_target || is_input).then(|| Self { path: path.to_owned(), is_target, rest })
    }

    /// `train_images` goes with `train_masks` and with `masks`, but `picture_frame` not with
    /// `gas_mask`.
    fn pairs_with(&self, other: &Self) -> bool {
        self.is_target != other.is_target
            && (self.rest == other.rest || self.rest.is_empty() || other.rest.is_empty())
    }
}

/// Looks for a folder of inputs beside one of targets, as a walk passes through them.
#[derive(Default)]
pub(super) struct Siblings {
    /// For each depth, the name of the current folder, and its siblings so far.
    levels: Vec<(Option<String>, Vec<NamedFolder>)>,
}

impl Siblings {
    /// Returns the input and target folders, if `folder` or one above it completes a pair.
    pub fn enter(&mut self, folder: &str) -> Option<(String, String)> {
        let mut end = 0;
        for (depth, name) in folder.split('/').enumerate() {
            end += name.len() + 1;
            if self.levels.get(depth).is_some_and(|(last, _)| last.as_deref() == Some(name)) {
                continue;
            }
            self.levels.resize_with(depth + 1, Default::default);
            let (last, seen) = &mut self.levels[depth];
            *last = Some(name.to_owned());
            let Some(new) = NamedFolder::new(&folder[..end - 1], name) else { continue };
            if let Some(other) = seen.iter().find(|other| new.pairs_with(other)) {
                let other = other.path.clone();
                return Some(if new.is_target { (other, new.path) } else { (new.path, other) });
            }
            if seen.len() < MAX_SIBLINGS {
                seen.push(new);
            }
        }
        None
    }
}
