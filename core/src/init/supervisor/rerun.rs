//! Runs this very program again, once for each PE.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};

use super::Supervisor;
use crate::base::{Error, ErrorKind, Result, say};
use crate::memory::Executable;
use crate::runtime::Language;

/// Supervises `pes` copies of this program, and exits as they do. Under libtest the copies run the
/// calling test alone, and it returns, so that the other tests go on.
pub(crate) fn supervise_self(pes: usize, language: Language) -> Result<()> {
    let program = this_program()?;
    // libtest names each test's thread after the test.
    let thread = std::thread::current();
    if let Some(test) = thread.name().filter(|&name| name != "main" && has_libtest()) {
        return rerun_test(test, pes, None)
            .map_err(|report| Error::new(ErrorKind::Program, report));
    }
    super::input::rewind()?;
    let whole_lines = language != Language::Rust;
    let supervisor = Supervisor { forward_signals: true, whole_lines, ..Supervisor::new(pes) };
    let outcome = supervisor.run(|_| {
        let (mut command, mut args) = (Command::new(&program), std::env::args_os());
        args.next().map(|name| command.arg0(name));
        command.args(args);
        command
    })?;
    outcome.cause.as_deref().map(say);
    std::process::exit(outcome.status.into())
}

/// Whether libtest is linked into this program, wherever its file lies and even if it is stripped.
/// libtest reads the variable `RUST_TEST_THREADS`, so that name is among the program's constants.
fn has_libtest() -> bool {
    // The name is made at run time, or every program would have it.
    Executable::this().has_text(&std::hint::black_box("rust_test_threads").to_uppercase())
}

/// Runs the libtest test `name` of this program on `pes` PEs. What they print is printed here if
/// they succeed, and is the error if they do not.
pub fn rerun_test(name: &str, pes: usize, time_out: Option<Duration>) -> Result<(), String> {
    let run = || -> Result<_, Box<dyn std::error::Error>> {
        let program = this_program()?;
        let mut log = std::fs::File::from(memfd_create("symheap-log", MemfdFlags::CLOEXEC)?);
        fcntl_setfl(&log, OFlags::APPEND)?;
        // Tests run side by side, so cores of their own would be the same cores for all.
        let supervisor = Supervisor { time_out, bind: Some(false), ..Supervisor::new(pes) };
        let outcome = supervisor.run(|_| {
            let mut command = Command::new(&program);
            command.args(["--exact", "--include-ignored", "--nocapture", "--quiet", "--", name]);
            if let (Ok(out), Ok(err)) = (log.try_clone(), log.try_clone()) {
                command.stdout(out).stderr(err);
            }
            command
        })?;
        let mut output = Vec::new();
        log.rewind()?;
        log.read_to_end(&mut output)?;
        Ok((outcome, output))
    };
    let (outcome, output) = run().map_err(|error| error.to_string())?;
    let output = String::from_utf8_lossy(&output);
    if output.contains("running 0 tests") {
        return Err(format!("the PEs found no test named {name}"));
    }
    let output: String =
        output.lines().filter(|line| !is_libtests(line)).flat_map(|line| [line, "\n"]).collect();
    let ended = || format!("the job ended with status {}", outcome.status);
    match outcome.status {
        0 => Ok(()).inspect(|()| print!("{output}")),
        _ => Err(output + &outcome.cause.clone().unwrap_or_else(ended)),
    }
}

/// libtest writes its summary in pieces, so another PE's line may end one that begins as a summary.
fn is_libtests(line: &str) -> bool {
    let time = line.rsplit_once("; finished in ").and_then(|(_, time)| time.strip_suffix('s'));
    let is_summary =
        line.starts_with("test result: ") && time.is_some_and(|time| time.parse::<f64>().is_ok());
    is_summary || ["", ".", "running 1 test"].contains(&line)
}

fn this_program() -> Result<std::path::PathBuf> {
    std::env::current_exe().map_err(|cause| Error::system("find this program's file", cause))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_that_interrupts_a_summary_is_kept() {
        let summary = "test result: ok. 1 passed; 0 failed; finished in 0.01s";
        assert!(super::is_libtests(summary));
        for begun in ["test result: ", summary] {
            assert!(!super::is_libtests(&format!("{begun}symheap: race on 4 bytes")));
        }
    }
}
