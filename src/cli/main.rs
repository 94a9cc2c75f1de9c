//! The `flatbatch` command. Its code is in the library, where the Python package finds it too.

use std::process::ExitCode;

fn main() -> ExitCode {
    flatbatch::run_command(std::env::args_os()).into()
}
