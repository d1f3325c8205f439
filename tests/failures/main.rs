//! A job never hangs in silence. These tests run `programs/scenario.rs`, under `mpirun` too if
//! feature `mpi` is on.

mod endings;
mod environment;
mod isolation;
mod soak;
mod waits;

use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use symheap_tests::{Launcher, kill};

const SCENARIO: &str = env!("CARGO_BIN_EXE_scenario");

#[derive(Debug)]
struct Ended {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Ended {
    /// All that symheap printed first, up to its next message or the launcher's.
    fn first_message(&self) -> &str {
        let rest = self.err.split_once("symheap: ").map_or("", |(_, rest)| rest);
        let end = rest.match_indices('\n').find(|(at, _)| !rest[at + 1..].starts_with("  "));
        &rest[..end.map_or(rest.len(), |(at, _)| at)]
    }

    /// The job failed, and its first message has these parts, in this order.
    #[track_caller]
    fn failed_with(&self, parts: &[&str]) {
        let found = parts
            .iter()
            .try_fold(self.first_message(), |rest, part| Some(rest.split_once(part)?.1));
        assert!(found.is_some() && self.status != Some(0), "expected {parts:?} in {self:#?}");
    }

    #[track_caller]
    fn succeeded(&self) -> &Self {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self
    }
}

#[track_caller]
fn finish(command: &mut Command) -> Ended {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (pid, (sender, receiver)) = (child.id(), mpsc::channel());
    std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
    let Ok(output) = receiver.recv_timeout(Duration::from_secs(120)) else {
        kill(pid.cast_signed(), libc::SIGTERM);
        panic!("it hangs: {command:?}");
    };
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ended { status: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
}

fn scenario(launcher: Launcher, pes: usize, name: &str) -> Command {
    let mut command = launcher.command(pes, SCENARIO);
    command.arg(name);
    command
}

/// The scenario's end under each launcher.
fn everywhere(pes: usize, name: &str) -> impl Iterator<Item = Ended> {
    Launcher::ALL.iter().map(move |&launcher| finish(&mut scenario(launcher, pes, name)))
}
