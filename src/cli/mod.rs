//! The `flatbatch` command.

mod bench;
mod cache;
mod check;
mod default_spec;
mod fields;
mod index;
mod input;
mod inspect;
mod mix;
mod preview;
mod samples;
mod terminal;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use self::terminal::Terminal;

const BAD_RECORDS: u8 = 1;
const FAILED: u8 = 2;
/// What a shell reports of a command that SIGPIPE has ended.
const PIPE_CLOSED: u8 = 141;

/// See, check and time a training set.
#[derive(Parser)]
#[command(name = "flatbatch", bin_name = "flatbatch", version)]
struct Command {
    #[command(subcommand)]
    subcommand: Subcommands,
    /// Print one JSON object in place of text
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Subcommands {
    /// Show a dataset's format, size, fields and classes, and a spec to start from
    Inspect(inspect::Arguments),
    /// Draw a contact sheet of a real batch
    Preview(preview::Arguments),
    /// Measure samples a second, CPU by stage, and memory
    Bench(bench::Arguments),
    /// Decode everything, list each bad record, and exit with 1 if there is one
    Check(input::Input),
    /// Build a dataset's index and JPEG checkpoints ahead of a run
    Index(index::Arguments),
    /// Show the size of the cache folder, or clear it
    Cache(cache::Arguments),
}

/// Runs the command with these arguments, of which the first is its name. Gives its exit status.
pub fn run_command(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Command { subcommand, json } = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(usage) => {
            terminal::usage(&usage.to_string(), usage.use_stderr());
            return if usage.use_stderr() { FAILED } else { 0 };
        }
    };
    let terminal = &Terminal::new(json);
    let work = || {
        match subcommand {
            Subcommands::Inspect(arguments) => inspect::run(&arguments, terminal)?,
            Subcommands::Preview(arguments) => preview::run(&arguments, terminal)?,
            Subcommands::Bench(arguments) => bench::run(&arguments, terminal)?,
            Subcommands::Check(input) => return check::run(&input, terminal),
            Subcommands::Index(arguments) => index::run(&arguments, terminal)?,
            Subcommands::Cache(arguments) => cache::run(&arguments, terminal)?,
        }
        Ok(0)
    };
    match crate::types::catch_panic(work) {
        Ok(status) => status,
        Err(_) if terminal.is_closed() => PIPE_CLOSED,
        Err(error) => {
            terminal::fail(&error);
            FAILED
        }
    }
}
