//! What the tests, their programs and the benchmarks share.

use std::ffi::OsStr;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

/// A size from this process's `/proc` status, such as `VmRSS`, in bytes.
pub fn status_bytes(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
}

/// The middle value.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// What starts a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Launcher {
    /// The program itself, by `SYMHEAP_PES`.
    Local,
    /// `mpirun`, or the program that `MPIRUN` names.
    Mpi,
}

impl Launcher {
    /// Those that this build can run under.
    pub const ALL: &[Self] =
        if cfg!(feature = "mpi") { &[Self::Local, Self::Mpi] } else { &[Self::Local] };

    /// The command that runs `program` on `pes` PEs.
    pub fn command(self, pes: usize, program: impl AsRef<OsStr>) -> Command {
        let mut command = match self {
            Self::Local => {
                let mut command = Command::new(program);
                command.env("SYMHEAP_PES", pes.to_string());
                command
            }
            Self::Mpi => {
                let mut command =
                    Command::new(std::env::var_os("MPIRUN").unwrap_or("mpirun".into()));
                command.args(["-n", &pes.to_string()]).arg(program).envs([
                    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
                    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
                    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
                    ("OMPI_MCA_oob_tcp_if_include", "lo"),
                    ("OMPI_MCA_pml", "ob1"),
                    ("OMPI_MCA_btl", "self,vader"),
                    ("UCX_TLS", "sm,self"),
                ]);
                command
            }
        };
        command.env("RUST_BACKTRACE", "0").stdin(Stdio::null());
        command
    }
}

/// The ways to lie on two nodes that matrices and examples go through, if this build can.
pub const LAYOUTS: &[&str] =
    if cfg!(feature = "mpi") { &["1+1", "2+2", "1+3", "--round-robin 2+2"] } else { &[] };

/// The command that runs `program` on simulated nodes. `layout` has `simulate-nodes`'s arguments.
pub fn on_nodes(layout: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/simulate-nodes"));
    command.args(layout.split(' ')).arg(program).env("RUST_BACKTRACE", "0").stdin(Stdio::null());
    command
}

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
    /// notices that `mpirun` frames with dashes are left out, and so are its failures to print them.
    #[track_caller]
    pub fn said(&self, status: i32, pattern: &str) {
        let mut is_framed = false;
        let is_ours = |line: &&str| {
            is_framed ^= line.starts_with("-----");
            !is_framed && !line.starts_with("-----") && !line.contains("ORTE_ERROR_LOG")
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
        panic!("it hangs: {command:?}");
    };
    output.into()
}

/// Whether process `pid` still runs. One that only waits to be reaped does not.
pub fn is_running(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Sends a signal to a process, or to a group if `pid` is negative.
pub fn kill(pid: i32, signal: i32) {
    // SAFETY: it has no preconditions.
    unsafe { libc::kill(pid, signal) };
}

/// Makes doctests of the manual's Rust blocks.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/tutorial.md")]
    struct Tutorial;
    #[doc = include_str!("../docs/gpus.md")]
    struct Gpus;
}
