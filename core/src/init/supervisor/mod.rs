//! Starts the PEs of a one-node job and sees that they all end.
//!
//! The first PE to fail ends the job. PEs that wait in the library see that in the status table and
//! leave with their output flushed; the rest are killed after a short grace, except those that are
//! running their exit handlers. If the supervisor itself is killed, the kernel kills the PEs.

mod binding;
mod input;
mod output;
mod rerun;

use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use rustix::thread::{CpuSet, sched_setaffinity};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::supervised::{self, Assignment};
use crate::base::{Error, PES, Result, Settings, error, parse_pes};
use crate::memory::FileServer;
use crate::node::{JobReport, Stage, StatusTable};
use binding::Binding;
use output::Relay;
pub use rerun::rerun_test;
pub(super) use rerun::supervise_self;

const GRACE: Duration = Duration::from_millis(250);

/// How to run a job on this machine.
#[derive(Clone, Debug, Default)]
pub struct Supervisor {
    /// The PEs to start.
    pub pes: usize,
    /// Whether the command may be a wrapper, such as a script, that runs the PE as a child.
    pub wrappers: bool,
    /// Whether to pass on the signals that this process gets. It changes the process for good.
    pub forward_signals: bool,
    /// Whether PEs get cores of their own when there are enough, if not as `SYMHEAP_BIND` says.
    pub bind: Option<bool>,
    /// Whether to keep long lines whole on their way into a pipe. The PEs then write to a terminal.
    pub whole_lines: bool,
    /// When to end a job that is still running.
    pub time_out: Option<Duration>,
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// As a shell would give it: 0, a PE's exit status, or 128 plus a signal's number.
    pub status: u8,
    /// The cause, if no PE has printed one.
    pub cause: Option<String>,
}

enum Notice {
    Exited(usize),
    Signal(i32),
    OutputFailed,
}

impl Supervisor {
    /// A supervisor of `pes` PEs that are the commands themselves, with no time-out.
    pub fn new(pes: usize) -> Self {
        Self { pes, ..Self::default() }
    }

    /// Runs `command(pe)` for each PE, and returns when all have ended. PE 0 alone gets the
    /// command's standard input.
    pub fn run(&self, mut command: impl FnMut(usize) -> Command) -> Result<Outcome> {
        parse_pes(&self.pes.to_string()).map_err(|wanted| {
            error!(Invalid, "the PE count is {}, but it must be {wanted}", self.pes)
        })?;
        let bind = self.bind.or(Settings::from_environment()?.bind);
        let status_table = StatusTable::map(StatusTable::file(self.pes)?)?;
        let relay = (self.whole_lines && self.pes > 1).then(Relay::open).flatten();
        let (sender, events) = mpsc::channel();
        if self.forward_signals {
            listen_for_signals(sender.clone())?;
        }

        let file = status_table.shared_file();
        let server = self.wrappers.then(|| FileServer::start(file.as_fd())).transpose();
        let server =
            server.map_err(|cause| Error::system("offer the job's shared memory", cause))?;
        let ticket = server.as_ref().map_or(bytemuck::Zeroable::zeroed(), |server| server.ticket);
        let wrapped_in = if self.wrappers { supervised::process_namespace() } else { 0 };
        let (mut pes, mut binding) = (Children(Vec::new()), None);
        for rank in 0..self.pes {
            let assignment =
                Assignment { status_table: file.key(), rank: rank as u64, wrapped_in, ticket };
            let command = command(rank);
            let binding = binding.get_or_insert_with(|| Binding::choose(self.pes, bind, &command));
            let child = spawn(command, &assignment, binding.share(rank), relay.as_ref())?;
            pes.0.push(Some(child));
        }
        status_table.mark_spawned();
        // Each thread would have made every later fork slower.
        for (rank, pid) in pes.0.iter().flatten().map(Pid::from_child).enumerate() {
            let sender = sender.clone();
            in_background(move || {
                // The child stays unreaped, so its number cannot pass to a stranger.
                let exit = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                _ = rustix::io::retry_on_intr(|| process::waitid(WaitId::Pid(pid), exit));
                _ = sender.send(Notice::Exited(rank));
            })?;
        }

        let copying = relay.map(|relay| copy_output(relay, sender.clone())).transpose()?;
        let mut outcome = self.supervise(pes, &status_table, &events);
        if let Some((job, thread)) = copying {
            drop(job);
            if matches!(thread.join(), Ok(Err(_))) && outcome.status == 0 {
                outcome.status = 128 + libc::SIGPIPE as u8;
            }
        }
        Ok(outcome)
    }

    /// Returns when all of `pes` have ended or have been killed.
    fn supervise(
        &self,
        mut pes: Children,
        status_table: &StatusTable,
        events: &Receiver<Notice>,
    ) -> Outcome {
        let mut outcome = Outcome { status: 0, cause: None };
        let limit = self.time_out.and_then(|limit| Instant::now().checked_add(limit));
        let (mut deadline, mut ending) = (limit, false);
        while pes.0.iter().any(Option::is_some) {
            let left =
                deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            let failure = match events.recv_timeout(left) {
                Ok(Notice::Signal(signal)) => {
                    pes.signal(signal, |_| true);
                    continue;
                }
                // A reader that has gone, such as `head`, ends a job in silence.
                Ok(Notice::OutputFailed) => Some((128 + libc::SIGPIPE as u8, None)),
                Ok(Notice::Exited(rank)) => {
                    let finished = status_table.entry(rank).status.stage() == Stage::Finished;
                    match failure_of(rank, pes.reap(rank)) {
                        Some((status, cause)) if !finished || status >= 128 => {
                            Some((status, Some(cause)))
                        }
                        // After the last collective, the others are left to end by themselves.
                        orderly => {
                            outcome.status =
                                outcome.status.max(orderly.map_or(0, |(status, _)| status));
                            status_table.mark_exited(rank);
                            None
                        }
                    }
                }
                Err(_) if ending => {
                    let is_late = limit.is_some_and(|limit| Instant::now() > limit);
                    pes.signal(libc::SIGKILL, |rank| is_late || !status_table.is_terminating(rank));
                    deadline = Some(Instant::now() + GRACE);
                    continue;
                }
                Err(_) => {
                    let limit = self.time_out.unwrap_or_default();
                    let report = JobReport::new(self.pes, |rank| &status_table.entry(rank).status);
                    Some((
                        124,
                        Some(format!("the job was still running after {limit:?}{}", report.doings)),
                    ))
                }
            };
            if let Some((status, cause)) = failure
                && status_table.end(status, None)
            {
                outcome.cause = cause;
            }
            if status_table.is_ending() && !std::mem::replace(&mut ending, true) {
                deadline = Some(Instant::now() + GRACE);
            }
        }
        // A PE that was killed while it announced the end has left no status.
        outcome.status = status_table.exit_status().unwrap_or(outcome.status.max(ending.into()));
        outcome
    }
}

/// The PEs that are not yet reaped. Dropping it kills them.
struct Children(Vec<Option<Child>>);

impl Children {
    fn signal(&self, signal: i32, chosen: impl Fn(usize) -> bool) {
        for child in (0..self.0.len()).filter(|&rank| chosen(rank)).flat_map(|rank| &self.0[rank]) {
            Signal::from_named_raw(signal)
                .map(|signal| process::kill_process(Pid::from_child(child), signal));
        }
    }

    fn reap(&mut self, rank: usize) -> Option<ExitStatus> {
        self.0[rank].take()?.wait().ok()
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL, |_| true);
        (0..self.0.len()).for_each(|rank| _ = self.reap(rank));
    }
}

/// The status and the cause, if a PE's exit is a failure.
fn failure_of(rank: usize, exit: Option<ExitStatus>) -> Option<(u8, String)> {
    match exit.map(|exit| (exit.code(), exit.signal())) {
        Some((Some(0), _)) => None,
        Some((Some(code), _)) => Some((code as u8, format!("PE {rank} exited with status {code}"))),
        Some((_, Some(signal))) => {
            let name = signal_hook::low_level::signal_name(signal).unwrap_or("unnamed");
            Some((128 + signal as u8, format!("PE {rank} was killed by signal {signal} ({name})")))
        }
        _ => Some((1, format!("PE {rank} has ended, and its status is lost: is SIGCHLD ignored?"))),
    }
}

fn spawn(
    mut command: Command,
    assignment: &Assignment,
    cpus: CpuSet,
    relay: Option<&Relay>,
) -> Result<Child> {
    command.env(supervised::VARIABLE, assignment.encode()).env_remove(PES.names[0]);
    if assignment.rank > 0 {
        command.stdin(Stdio::null());
    }
    let supervisor = process::getpid();
    let prepare = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(supervisor) {
            return Err(io::Error::from_raw_os_error(libc::ESRCH));
        }
        _ = sched_setaffinity(None, &cpus);
        Ok(())
    };
    let attached = relay.map_or(Ok(()), |relay| relay.attach(&mut command));
    // SAFETY: between fork and exec, `prepare` makes system calls and nothing else.
    let child = attached.and_then(|()| unsafe { command.pre_exec(prepare) }.spawn());
    let program = command.get_program().display();
    child
        .map_err(|cause| Error::system(format!("start {program} as PE {}", assignment.rank), cause))
}

/// Starts a thread that copies the PEs' output until the pipe that it gives is dropped.
fn copy_output(
    relay: Relay,
    events: Sender<Notice>,
) -> Result<(PipeWriter, JoinHandle<Result<(), Errno>>)> {
    let (is_over, job) = io::pipe().map_err(|cause| Error::system("make a pipe", cause))?;
    let copy = move || {
        // A closed pipe must not kill the supervisor before it has ended the PEs.
        // SAFETY: zeroes are an empty set, and the mask is this thread's own.
        unsafe {
            let mut signals = std::mem::zeroed();
            libc::sigaddset(&raw mut signals, libc::SIGPIPE);
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const signals, std::ptr::null_mut());
        }
        relay.copy(&is_over).inspect_err(|_| _ = events.send(Notice::OutputFailed))
    };
    Ok((job, in_background(copy)?))
}

fn listen_for_signals(events: Sender<Notice>) -> Result<()> {
    // One that is ignored, as under nohup, must stay so for the PEs to inherit.
    let is_ignored = |signal: i32| {
        // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only reads.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    };
    let passed_on = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]
        .into_iter()
        .filter(|&signal| !is_ignored(signal));
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(passed_on)
        .map_err(|cause| Error::system("listen for signals", cause))?;
    in_background(move || {
        // The terminal sends its keys' signals to the whole process group, PEs included.
        let from_keys =
            |info: &libc::siginfo_t| info.si_code == libc::SI_KERNEL && info.si_signo != SIGHUP;
        for info in signals.forever().filter(|info| !from_keys(info)) {
            _ = events.send(Notice::Signal(info.si_signo));
        }
    })
    .map(drop)
}

fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let thread = std::thread::Builder::new().stack_size(64 << 10).spawn(work);
    thread.map_err(|cause| Error::system("start a thread to watch the PEs", cause))
}
