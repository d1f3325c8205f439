//! Runs a command to its end, and checks what it said.

use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::kill;

/// How a command ended.
#[derive(Debug)]
pub struct Ended {
    /// `None` after a signal.
    pub status: Option<i32>,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

impl From<Output> for Ended {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [out, err] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { status: status.code(), out, err }
    }
}

impl Ended {
    /// All that symheap printed first, up to its next message or the launcher's.
    pub fn first_message(&self) -> &str {
        let rest = self.err.split_once("symheap: ").map_or("", |(_, rest)| rest);
        let end = rest.match_indices('\n').find(|(at, _)| !rest[at + 1..].starts_with("  "));
        &rest[..end.map_or(rest.len(), |(at, _)| at)]
    }

    /// The job failed, and its first message has these parts, in this order.
    #[track_caller]
    pub fn failed_with(&self, parts: &[&str]) {
        let found = parts
            .iter()
            .try_fold(self.first_message(), |rest, part| Some(rest.split_once(part)?.1));
        assert!(found.is_some() && self.status != Some(0), "expected {parts:?} in {self:#?}");
    }

    /// Checks that the error output matches `pattern` line for line, where `*` is any text. The
    /// notices that `mpirun` frames with dashes are left out, and so is its log, in lines that begin with `[`.
    #[track_caller]
    pub fn said(&self, status: i32, pattern: &str) {
        let mut is_framed = false;
        let is_ours = |line: &&str| {
            is_framed ^= line.starts_with("-----");
            !is_framed && !line.starts_with("-----") && !line.starts_with('[')
        };
        let matches = |line: &str, pattern: &str| {
            let (first, others) = pattern.split_once('*').unwrap_or((pattern, ""));
            let rest = line.strip_prefix(first).and_then(|rest| {
                others.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))
            });
            rest == Some("") || rest.is_some() && pattern.ends_with('*')
        };
        let lines: Vec<_> = self.err.lines().filter(is_ours).collect();
        let is_right = lines.len() == pattern.lines().count()
            && lines.iter().zip(pattern.lines()).all(|(line, pattern)| matches(line, pattern));
        assert!(is_right && self.status == Some(status), "wanted {pattern:?}, but got {self:#?}");
    }

    /// Its status was 0.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "\n{}{}", self.out, self.err);
        self
    }
}

/// Runs `command`, and fails if it takes two minutes.
#[track_caller]
pub fn finish(command: &mut Command) -> Ended {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (pid, (sender, receiver)) = (child.id(), mpsc::channel());
    std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
    let Ok(output) = receiver.recv_timeout(Duration::from_secs(120)) else {
        kill(pid.cast_signed(), libc::SIGTERM);
        let ended = receiver.recv_timeout(Duration::from_secs(5)).map(Ended::from);
        panic!("it hangs: {command:?}\n{ended:#?}");
    };
    output.into()
}
