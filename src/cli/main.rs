//! The `flatbatch` command.

mod bench;
mod samples;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Command {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Runs the ImageNet training recipe, and prints its speed and memory.
    Bench(bench::Arguments),
}

fn main() -> ExitCode {
    let Verb::Bench(arguments) = Command::parse().verb;
    match bench::run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let closed_pipe =
                |error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe;
            if !error.downcast_ref().is_some_and(closed_pipe) {
                eprintln!("error: {error}");
            }
            ExitCode::FAILURE
        }
    }
}
