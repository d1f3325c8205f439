//! The status table: shared memory with an entry for each PE of a node that says what it is doing, and with the
//! job's exit status.
//!
//! Nothing in it guards other data, except where an ordering says so.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::time::UNIX_EPOCH;

use rustix::thread::futex;

use super::{Mailbox, SlotData};
use crate::base::{Result, say};
use crate::memory::{AccumulateLock, Mapping, Segment, SegmentId, SharedFile};

const PAGE: usize = 4096;
const CLAIMED: u64 = 1 << 32;
const ANNOUNCED: u64 = 1 << 33;

/// A polling loop need not say when it ends. This also allows for the clocks of other nodes.
const POLLING_SHOWN_MS: u64 = 2000;

#[repr(C)]
struct Header {
    /// The exit status. Zero while the job runs; then [`CLAIMED`]; then [`ANNOUNCED`] with the exit
    /// status.
    exit_status: AtomicU64,
    /// Whether some PE's process has exited.
    anyone_exited: AtomicBool,
    is_spawned: AtomicU32,
}

/// Where a PE stands in its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Starting,
    Running,
    Finishing,
    Finished,
    /// It has ended the job, and runs its exit handlers.
    Terminating,
    Exited,
}

/// What others may know of a PE. It is plain bytes, so other nodes read it with a get.
#[repr(C)]
pub(crate) struct Status {
    stage: AtomicU32,
    /// Threads in a long wait.
    pub(crate) waiters: AtomicU32,
    /// Long waits begun.
    pub(crate) waits: AtomicU64,
    /// Rises with each check of a long wait, while nothing but another PE can end the PE's wait.
    pub(crate) blocked_checks: AtomicU64,
    /// On PE 0 only: whether some PE has reported a stall that still lasts.
    pub(crate) stall_reported: AtomicU64,
    /// On PE 0 only: whether some PE is about to say why the job cannot go on.
    pub(crate) end_reported: AtomicU64,
    /// Which collective a long wait is in, or zero.
    pub(crate) collective: AtomicU64,
    /// When the PE was last seen in a polling loop of its own, in milliseconds of Unix time.
    polled_at: AtomicU64,
    pid: AtomicU64,
    host: SharedText<64>,
    /// One line, and for a collective two more.
    doing: SharedText<2048>,
}

/// Text that other processes may read as it changes. What does not fit is cut.
#[repr(transparent)]
struct SharedText<const LEN: usize>([AtomicU8; LEN]);

impl<const LEN: usize> SharedText<LEN> {
    fn read(&self) -> String {
        let bytes = self.0.iter().map(|byte| byte.load(Relaxed));
        String::from_utf8_lossy(&bytes.take_while(|&byte| byte != 0).collect::<Vec<_>>()).into()
    }

    fn write(&self, text: &str) {
        self.0
            .iter()
            .zip(text.bytes().chain([0]))
            .for_each(|(cell, byte)| cell.store(byte, Relaxed));
    }
}

fn unix_millis() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

impl Status {
    pub(crate) fn blank() -> Self {
        // SAFETY: it holds only atomic integers.
        unsafe { std::mem::zeroed() }
    }

    /// It acquires, from [`Self::set_stage`], all that the PE wrote before.
    pub(crate) fn stage(&self) -> Stage {
        use Stage::{Exited, Finished, Finishing, Running, Starting, Terminating};
        let stages = [Starting, Running, Finishing, Finished, Terminating];
        stages.get(self.stage.load(Acquire) as usize).copied().unwrap_or(Exited)
    }

    pub(crate) fn set_stage(&self, stage: Stage) {
        self.stage.store(stage as u32, Release);
    }

    /// What the PE waits for, if it is in a long wait.
    pub(crate) fn doing(&self) -> Option<String> {
        // Pairs with the release by which a wait counts itself, after its first description.
        (self.waiters.load(Acquire) > 0).then(|| self.doing.read())
    }

    pub(crate) fn describe(&self, doing: &str) {
        self.doing.write(doing);
    }

    /// Shows that the PE polls, for the next moment or so.
    pub(crate) fn describe_polling(&self, doing: &str) {
        if self.waiters.load(Relaxed) == 0 {
            self.doing.write(doing);
            // Pairs with the acquire in `polling`.
            self.polled_at.store(unix_millis(), Release);
        }
    }

    pub(crate) fn end_polling(&self) {
        self.polled_at.store(0, Relaxed);
    }

    /// The call that the PE polls with, if it has just done so for long.
    pub(super) fn polling(&self) -> Option<String> {
        let age = unix_millis().abs_diff(self.polled_at.load(Acquire));
        (age < POLLING_SHOWN_MS).then(|| self.doing.read())
    }

    /// Notes that this process is the PE.
    pub(crate) fn introduce(&self) {
        self.pid.store(std::process::id().into(), Relaxed);
        self.host.write(&rustix::system::uname().nodename().to_string_lossy());
    }

    /// Where a debugger finds the PE.
    pub(crate) fn process(&self) -> String {
        format!("process {} on {}", self.pid.load(Relaxed), self.host.read())
    }
}

#[repr(C, align(128))]
pub(crate) struct PeEntry {
    pub(crate) status: Status,
    /// For the all-gather of the local start-up.
    pub(crate) mailbox: Mailbox<UnsafeCell<SlotData>>,
    pub(crate) accumulates: AccumulateLock,
}

/// The bytes that the header and each entry take up.
const STRIDE: usize = size_of::<PeEntry>().next_multiple_of(PAGE);

#[derive(Clone)]
pub(crate) struct StatusTable(Arc<Mapping>);

impl StatusTable {
    pub(crate) fn file(local_pes: usize) -> Result<SharedFile> {
        SharedFile::create("symheap-status", (local_pes + 1) * STRIDE)
    }

    pub(crate) fn map(file: SharedFile) -> Result<Self> {
        Ok(Self(Arc::new(file.map(PAGE)?)))
    }

    pub(crate) fn shared_file(&self) -> &SharedFile {
        self.0.file()
    }

    pub(crate) fn local_pes(&self) -> usize {
        self.0.len() / STRIDE - 1
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the header comes first; it holds only atomics, and zeroes are valid.
        unsafe { &*self.0.base().cast() }
    }

    pub(crate) fn entry(&self, local_rank: usize) -> &PeEntry {
        assert!(local_rank < self.local_pes());
        // SAFETY: an entry follows for each local rank, whose fields are shared by design and start as
        // zeroes.
        unsafe { &*self.0.base().add((local_rank + 1) * STRIDE).cast() }
    }

    pub(crate) fn segment(&self) -> Segment {
        let base = |local_rank| self.0.base().wrapping_add((local_rank + 1) * STRIDE);
        let bases = (0..self.local_pes()).map(base).collect();
        Segment::new(SegmentId::Status, size_of::<Status>(), bases, Box::new(self.clone()))
    }

    /// The supervisor has started every PE's process.
    pub(crate) fn mark_spawned(&self) {
        self.header().is_spawned.store(1, Relaxed);
        _ = futex::wake(&self.header().is_spawned, futex::Flags::empty(), i32::MAX as u32);
    }

    /// Sleeps until [`Self::mark_spawned`]. PEs that polled would take the supervisor's processor.
    pub(crate) fn await_spawned(&self) {
        while self.header().is_spawned.load(Relaxed) == 0 {
            _ = futex::wait(&self.header().is_spawned, futex::Flags::empty(), 0, None);
        }
    }

    pub(crate) fn mark_exited(&self, local_rank: usize) {
        self.entry(local_rank).status.set_stage(Stage::Exited);
        self.header().anyone_exited.store(true, Relaxed);
    }

    pub(crate) fn is_terminating(&self, local_rank: usize) -> bool {
        self.entry(local_rank).status.stage() == Stage::Terminating
    }

    pub(crate) fn anyone_exited(&self) -> bool {
        self.header().anyone_exited.load(Relaxed)
    }

    /// Ends the job with `status` and prints `message`, unless someone else has ended it: only the
    /// first cause is worth reading. Others learn of the end after the message is out.
    pub(crate) fn end(&self, status: u8, message: Option<&str>) -> bool {
        let exit_status = &self.header().exit_status;
        let first = exit_status.compare_exchange(0, CLAIMED, Relaxed, Relaxed).is_ok();
        if first {
            message.map(say);
            exit_status.store(ANNOUNCED | u64::from(status), Relaxed);
        }
        first
    }

    pub(crate) fn is_ending(&self) -> bool {
        self.header().exit_status.load(Relaxed) != 0
    }

    /// The exit status, once the job has been ended.
    #[inline]
    pub(crate) fn exit_status(&self) -> Option<u8> {
        let exit_status = self.header().exit_status.load(Relaxed);
        (exit_status & ANNOUNCED != 0).then_some(exit_status as u8)
    }
}
