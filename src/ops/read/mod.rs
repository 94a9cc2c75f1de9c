//! Ops that read, parse or select from what a field holds.

mod decode_npy;
mod each_string;
mod fill_missing;
mod get;
pub(super) mod infer_type;
pub(super) mod json;
mod json_index;
pub(super) mod list;
mod parse_json;
mod parse_list;
mod random_choice;
mod read_file;
pub(super) mod text;

pub use decode_npy::DecodeNpy;
pub(crate) use each_string::EachString;
pub use fill_missing::FillMissing;
pub use get::Get;
pub(crate) use get::Key;
pub use parse_json::ParseJson;
pub use parse_list::ParseList;
pub use random_choice::RandomChoice;
pub use read_file::ReadFile;
