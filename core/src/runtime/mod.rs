//! One PE's share of a running job: its placement, its segments, its back ends and its end.
//!
//! `dispatch.rs` hands checked operations to the back ends, and `local.rs` carries out those on this
//! node. `wait.rs` is how the layers above wait for other PEs. `instruments` records the calls of a job
//! that is watched. This layer knows nothing of teams.

mod bootstrap;
mod connect_gpus;
mod dispatch;
mod gpu;
mod instruments;
mod local;
mod polling;
mod pool;
mod stall;
mod wait;

use std::fmt::Display;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

pub(crate) use bootstrap::Bootstrap;
pub use dispatch::Operation;
pub(crate) use gpu::GpuProxy;
pub(crate) use instruments::{ContextInfo, InstrumentChoice, JobClock, WatchedCall, rings_size};
pub use instruments::{DebugInfo, Instruments, OwnAccess, RegionGuard};
pub(crate) use local::LocalNode;
pub(crate) use pool::{Pool, Temporary};
pub(crate) use wait::{Awaited, Wait};

use crate::backend::network::{CompletionGroup, Network};
use crate::base::{Checked, HeapKind, Settings, misuse, say};
use crate::memory::{Placement, Region, SegmentId};
use crate::node::Stage;

/// The place of a call that no host code has made.
pub(crate) const UNKNOWN_SITE: &Location = Location::caller();

/// The language of the program, as far as start-up and messages depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    /// Messages give the caller's file and line.
    #[default]
    Rust,
    /// The caller's line is unknown, and lines of output are kept whole.
    C,
    /// Messages give the line that [`DebugInfo`] finds, and lines of output are kept whole.
    Python,
}

/// One PE's share of a running job.
pub struct Job {
    pub(crate) node: Arc<LocalNode>,
    /// `None` in a job on one node.
    pub(crate) network: Option<Arc<Network<LocalNode>>>,
    pub(crate) instruments: Option<Arc<Instruments>>,
    /// The operations that the engine issues outside collectives.
    pub(crate) own_group: CompletionGroup,
    pub(crate) arena: Pool,
    pub(crate) scratch: Pool,
    /// Teams that this PE has helped to make.
    pub(crate) teams_made: AtomicU64,
    /// Held while this PE forms a team without a parent.
    pub(crate) forming_team: Mutex<()>,
    pub(crate) bootstrap: Box<dyn Bootstrap>,
    pub(crate) settings: Settings,
    pub(crate) language: Language,
    pub(crate) debug_info: Option<&'static dyn DebugInfo>,
    pub(crate) is_interrupted: Option<fn() -> bool>,
    /// Threads that start-up made. They never set a flag on the program's behalf.
    pub(crate) own_threads: AtomicUsize,
    pub(crate) finished: AtomicBool,
}

impl Job {
    /// The job's PEs and nodes.
    #[inline]
    pub fn placement(&self) -> &Placement {
        &self.node.placement
    }

    /// The whole of a segment, if the job has it yet.
    #[inline]
    pub fn region(&self, id: SegmentId) -> Option<&Arc<Region>> {
        self.node.region(id)
    }

    /// The kind of heap that the program or its environment chose, if either did.
    pub fn chosen_heap(&self) -> Option<HeapKind> {
        self.settings.heap
    }

    /// Whether this PE has opened its GPU.
    #[inline]
    pub fn has_gpu(&self) -> bool {
        self.node.gpu.get().is_some()
    }

    /// Whether this PE has finished the job.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.finished.load(Relaxed)
    }

    /// Whether the job is being ended early, this PE has left it by `exit`, or this is a forked child.
    pub fn is_abandoned(&self) -> bool {
        let has_left = self.node.status().stage() == Stage::Exited;
        self.node.status_table.is_ending() || has_left || self.node.is_forked()
    }

    /// Whether this process is only a forked child of a PE.
    pub fn is_inherited(&self) -> bool {
        self.node.is_forked()
    }

    /// Ends every PE, with `status` as the job's exit status. `message` is printed unless the job
    /// has an earlier cause to end.
    pub fn end(&self, status: u8, message: Option<&str>) -> ! {
        self.node.end(status, message)
    }

    /// [`Self::end`], where this PE terminates normally, with its exit handlers and destructors.
    pub fn exit(&self, status: u8, message: Option<&str>) -> ! {
        self.node
            .exit(self.instruments().map_or(status, |it| it.exit_status(self, status)), message)
    }

    /// Ends the job with status 1, over something that happened on this PE.
    pub fn fail(&self, cause: impl Display) -> ! {
        self.node.fail(cause)
    }

    /// Prints `message`, unless the job is already ending. The first cause then stays the last line.
    pub fn report(&self, message: &str) {
        if !self.node.status_table.is_ending() {
            say(message);
        }
    }

    /// Tells the user of something that the job survives.
    pub fn warn(&self, event: impl Display) {
        self.report(&format!("PE {}: {event}", self.placement().my_pe()));
    }

    #[inline]
    pub(crate) fn check_running(&self, call: &str) -> Checked<()> {
        if self.is_finished() { misuse!("{call} after the job has finished") } else { Ok(()) }
    }

    /// ` at file:line`, if that is the program's own source.
    pub(crate) fn at(&self, site: &Location) -> String {
        let line = match (self.language, self.debug_info) {
            _ if site == UNKNOWN_SITE => String::new(),
            (Language::Rust, _) => format!("{}:{}", site.file(), site.line()),
            (Language::Python, Some(source)) => source.line(source.caller("")),
            _ => String::new(),
        };
        if line.is_empty() { line } else { format!(" at {line}") }
    }

    /// [`Self::at`] for a call that has returned. Only Rust keeps its place.
    pub(crate) fn earlier_at(&self, site: &Location) -> String {
        if matches!(self.language, Language::Rust) { self.at(site) } else { String::new() }
    }

    /// Prints a line if `SHMEM_DEBUG` is set.
    #[inline]
    pub(crate) fn debug(&self, event: impl Display) {
        if self.settings.debug {
            self.warn(event);
        }
    }

    /// A barrier of all PEs that needs no team, during start-up.
    pub(crate) fn bootstrap_barrier(&self) {
        self.bootstrap.all_gather(&[0]);
    }

    /// Leaves the job, once `barrier` has seen every other PE arrive here.
    pub(crate) fn finish(&self, barrier: impl FnOnce()) {
        self.quiet(None, None);
        // A PE that sees the new stage may assume that all earlier operations of this one have arrived.
        self.network.as_ref().inspect(|network| network.flush());
        self.node.status().set_stage(Stage::Finishing);
        barrier();
        if let Some(mismatch) = self.network.as_ref().and_then(|it| it.untaken_message()) {
            self.end_once(&mismatch);
        }
        self.finished.store(true, Relaxed);
        if let Some(network) = &self.network {
            network.close();
        }
        self.bootstrap.finish();
        self.node.status().set_stage(Stage::Finished);
        self.debug("finished");
    }
}
