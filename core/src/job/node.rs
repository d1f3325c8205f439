//! What the PEs of one node share, and how one of them ends the job.

use std::fmt::Display;
use std::io::Write;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::{Board, Placement, Status};
use crate::Result;
use crate::gpu::{Beacons, Gpu, Link};
use crate::memory::{Region, Segment, SegmentId, fork};
use crate::sync::Pace;

/// Ends this process with a status, and has the launcher end the others.
pub(crate) type Abort = fn(u8) -> !;

/// How long the PE that ends a job may take to tell the launcher.
const ABORT_DELAY: Duration = Duration::from_millis(200);

/// The part of a job that needs no network. A transport's progress thread serves requests on it.
pub(crate) struct Node {
    pub(crate) placement: Arc<Placement>,
    pub(crate) board: Board,
    pub(crate) pace: Pace,
    pub(crate) gpu: OnceLock<Arc<Gpu>>,
    pub(crate) link: OnceLock<Link>,
    pub(crate) beacons: Beacons,
    regions: [OnceLock<Arc<Region>>; SegmentId::ALL.len()],
    abort: Option<Abort>,
    generation: u32,
}

impl Node {
    pub(crate) fn new(
        placement: Placement,
        board: Board,
        pace: Pace,
        abort: Option<Abort>,
    ) -> Self {
        let (placement, generation) = (Arc::new(placement), fork::generation());
        let (gpu, link, beacons, regions) = Default::default();
        let node = Self { placement, board, pace, gpu, link, beacons, regions, abort, generation };
        node.add(node.board.segment());
        node
    }

    /// Makes a segment addressable, also for requests from other nodes.
    pub(crate) fn add(&self, segment: Segment) -> &Arc<Region> {
        self.regions[segment.id as usize]
            .get_or_init(|| Arc::new(Region::new(&self.placement, Arc::new(segment), None)))
    }

    #[inline]
    pub(crate) fn region(&self, id: SegmentId) -> Option<&Arc<Region>> {
        self.regions[id as usize].get()
    }

    /// This PE's card, opened on first use.
    pub(crate) fn open_gpu(&self) -> Result<&Arc<Gpu>> {
        if let Some(gpu) = self.gpu.get() {
            return Ok(gpu);
        }
        let gpu = Gpu::open(self.placement.my_seat())?;
        Ok(self.gpu.get_or_init(|| gpu))
    }

    pub(crate) fn status(&self) -> &Status {
        &self.board.seat(self.placement.my_seat()).status
    }

    /// Whether this process is a forked child of the PE.
    #[inline]
    pub(crate) fn is_forked(&self) -> bool {
        self.generation != fork::generation()
    }

    /// Ends the job with `status`. `message` is printed if this is the first cause.
    #[cold]
    pub(crate) fn end(&self, status: u8, message: Option<&str>) -> ! {
        flush();
        if self.is_forked() {
            message.map(super::say);
            exit_now(status);
        }
        if self.board.end(status, message) {
            self.abort.unwrap_or(exit_now)(status);
        }
        // To exit before the first cause is printed could get its PE killed in mid-sentence.
        for _ in 0..1000 {
            self.leave_if_ended();
            std::thread::sleep(Duration::from_millis(1));
        }
        exit_now(status)
    }

    /// Ends the job over something that happened on this PE.
    #[cold]
    pub(crate) fn fail(&self, cause: impl Display) -> ! {
        self.end(1, Some(&format!("PE {}: {cause}", self.placement.my_pe())))
    }

    /// The value of a GPU or system call whose failure leaves no way on.
    #[inline]
    pub(crate) fn expect<T>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| self.fail(error))
    }

    /// Exits if any PE of the node has ended the job. Every wait's slow path calls this.
    #[inline]
    pub(crate) fn leave_if_ended(&self) {
        if let Some(status) = self.board.verdict() {
            self.follow(status);
        }
    }

    #[cold]
    fn follow(&self, status: u8) -> ! {
        flush();
        // No exit may come before the abort: MPICH's launcher can then leave other nodes running,
        // and Open MPI's takes even status 0 for a failure.
        if let Some(abort) = self.abort.filter(|_| !self.is_forked()) {
            std::thread::sleep(ABORT_DELAY);
            if status == 0 {
                abort(status);
            }
        }
        exit_now(status)
    }
}

/// Exits from a job that someone else has ended.
#[cold]
pub(crate) fn leave(status: u8) -> ! {
    flush();
    exit_now(status)
}

fn flush() {
    _ = std::io::stdout().flush();
    // SAFETY: a null stream asks for all streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Skips the exit handlers, which may want to finish a job that is no more.
pub(crate) fn exit_now(status: u8) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status.into()) }
}
