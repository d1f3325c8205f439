//! Puts into words what a job's PEs are doing.

use std::borrow::Borrow;
use std::fmt::Write;

use super::{Stage, Status};

/// Runs of PEs that a report lists, and those of which it names a process.
const MOST_LINES: usize = 64;
const MOST_PROCESSES: usize = 4;

pub(crate) struct JobReport {
    /// An indented line for each run of PEs that do the same. Each begins with its line break.
    pub(crate) doings: String,
    /// One more such line, on where to attach a debugger.
    pub(crate) processes: String,
}

impl JobReport {
    pub(crate) fn new<S: Borrow<Status>>(pes: usize, status_of: impl Fn(usize) -> S) -> Self {
        let all: Vec<_> = (0..pes).map(|pe| describe(status_of(pe).borrow())).collect();
        let (mut doings, mut processes, mut first) = (String::new(), Vec::new(), 0);
        for run in all.chunk_by(|a, b| a == b).take(MOST_LINES) {
            _ = match run.len() {
                1 => write!(doings, "\n  PE {first}: {}", run[0]),
                len => write!(doings, "\n  PEs {first} to {}: {}", first + len - 1, run[0]),
            };
            if processes.len() < MOST_PROCESSES && run[0] != EXITED {
                processes.push(format!("PE {first} is {}", status_of(first).borrow().process()));
            }
            first += run.len();
        }
        if first < pes {
            _ = write!(doings, "\n  and {} more PEs", pes - first);
        }
        Self { doings, processes: format!("\n  For a debugger: {}", processes.join(", ")) }
    }
}

const EXITED: &str = "exited";

fn describe(status: &Status) -> String {
    match (status.stage(), status.doing(), status.polling()) {
        (Stage::Exited, ..) => EXITED.into(),
        (_, Some(doing), _) => format!("waiting in {}", split_history(&doing).0),
        (Stage::Finishing | Stage::Finished, ..) => "finishing".into(),
        (.., Some(call)) => format!("polling with {}", split_history(&call).0),
        _ => "outside the library, or in a short call".into(),
    }
}

/// A wait's description, and the collectives before it if it has any.
pub(crate) fn split_history(doing: &str) -> (&str, &str) {
    let mut lines = doing.lines();
    (lines.next().unwrap_or(""), lines.next().unwrap_or(""))
}
