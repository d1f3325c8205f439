//! One-sided operations in the order of a user's stream. None waits on the host.
//!
//! An operation is complete, and visible to every card of the node, before the stream's next one
//! begins. So a stream needs no fence, and a quiet has nothing to do.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use super::Link;
use super::lane::{Lane, Route, as_write};
use super::runtime::Handle;
use crate::job::{Awaited, Job, Wait};
use crate::memory::{Action, Addr, Atomic, AtomicOp, Local, Pattern, SegmentId, Transfer};
use crate::scalar::{Cmp, Scalar};
use crate::{Context, Result};

/// A stream of the card. PE numbers are those of each call's context or team.
pub struct Stream {
    pub(super) job: Arc<Job>,
    handle: Handle,
    tie: Tie,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tie {
    /// The engine made the stream, and keeps track of its work.
    Owned,
    /// The engine keeps track of its work.
    Tracked,
    /// The program answers for the order of its work and the engine's.
    Loose,
}

impl Job {
    #[track_caller]
    pub(super) fn link(&self, call: &str) -> &Link {
        self.check_running(call);
        match self.node.link.get() {
            Some(link) => link,
            None => self.refuse(format_args!("{call} before the job has a device or pinned heap")),
        }
    }

    /// The program's own buffer as a local side, be it in host or in device memory.
    #[inline]
    pub fn private_or_device<'a>(&self, ptr: *const u8) -> Local<'a> {
        let on_device = |gpu: &Arc<super::Gpu>| {
            gpu.card.runtime.reach(ptr.cast_mut()).is_some_and(|reach| reach.on_device)
        };
        Local { on_device: self.node.gpu.get().is_some_and(on_device), ..Local::private(ptr) }
    }

    /// The CUDA context of this PE's card, or null on HIP.
    #[track_caller]
    pub fn gpu_context(&self, call: &str) -> *mut c_void {
        self.link(call).gpu.card.runtime.context().0
    }

    /// The address by which kernels reach `local`. It refuses memory that they cannot.
    #[track_caller]
    pub fn address_on_card(&self, call: &str, local: Local) -> *mut u8 {
        let card = &self.link(call).gpu.card;
        if local.addr.is_some_and(|at| !Arc::ptr_eq(&at.region.placement, &self.node.placement)) {
            self.refuse(format_args!("{call} with memory of another job"));
        }
        let found = match local.addr.map(|at| at.region.id()) {
            _ if local.on_device => Some(local.ptr),
            Some(_) => card.pins.on_card(local.ptr),
            None => card.runtime.reach(local.ptr).map(|reach| reach.ptr),
        };
        let Some(found) = found else {
            let place = local
                .addr
                .map_or("ordinary host memory".into(), |at| format!("the {}", at.region.id()));
            self.refuse(format_args!(
                "{call} with a buffer in {place}, but the card needs device or pinned memory"
            ))
        };
        found
    }
}

impl Stream {
    #[track_caller]
    fn tied(job: &Arc<Job>, call: &str, handle: Handle, tie: Tie) -> Self {
        let link = job.link(call);
        // Loading code later could wait for this very stream.
        job.node.expect(link.gpu.card.kernels());
        if tie != Tie::Loose {
            link.track(handle);
        }
        Self { job: job.clone(), handle, tie }
    }

    /// A new stream, which does not wait for the default stream.
    #[track_caller]
    pub fn new(job: &Arc<Job>, call: &str) -> Result<Self> {
        Ok(Self::tied(job, call, job.link(call).gpu.card.runtime.create_stream()?, Tie::Owned))
    }

    /// The program's stream. If it is `tracked`, allocation and access take its work into account.
    ///
    /// # Safety
    /// `raw` must be null or a stream of this PE's card, and outlive the result.
    #[track_caller]
    pub unsafe fn adopt(job: &Arc<Job>, call: &str, raw: *mut c_void, tracked: bool) -> Self {
        Self::tied(job, call, Handle(raw), if tracked { Tie::Tracked } else { Tie::Loose })
    }

    /// The runtime's handle.
    pub fn raw(&self) -> *mut c_void {
        self.handle.0
    }

    /// The job.
    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    #[track_caller]
    pub(super) fn lane(&self, call: &str) -> Lane<'_> {
        Lane { card: &self.job.link(call).gpu.card, stream: self.handle }
    }

    /// Ends the job if the runtime has refused `call`'s work.
    pub(super) fn expect(&self, call: &str, enqueued: Result<()>) {
        enqueued.unwrap_or_else(|error| self.job.node.fail(format_args!("{call} failed: {error}")));
    }

    /// Waits until the stream is idle.
    #[track_caller]
    pub fn synchronize(&self, call: &str) -> Result<()> {
        let (card, site, mut idle) =
            (self.lane(call).card, std::panic::Location::caller(), Ok(true));
        let describe = || format!("{call}{}", self.job.at(site));
        self.job.wait(Wait { awaited: Awaited::Anyone, describe: &describe }, || {
            // SAFETY: the stream is live.
            idle = unsafe { card.is_idle(self.handle) };
            idle != Ok(false)
        });
        idle.map(drop)
    }

    /// The card's address of `len` bytes at `at` on `pe`.
    #[track_caller]
    pub(super) fn remote(
        &self,
        context: &Context,
        call: &str,
        towards: &str,
        at: Addr,
        len: usize,
        pe: usize,
    ) -> *mut u8 {
        let place = context.locate(call, towards, at, len, pe);
        if self.job.placement().seat_of(place.pe).is_none() {
            self.job.refuse(format_args!(
                "{call} {towards} PE {pe}, but a stream cannot reach another node"
            ));
        }
        if len == 0 {
            return ptr::null_mut();
        }
        let local = self.job.node.expect(self.job.node.resolve(place, len));
        self.job.address_on_card(call, Local { addr: Some(at), ..local })
    }

    #[track_caller]
    fn word(&self, context: &Context, call: &str, at: Addr, scalar: Scalar, pe: usize) -> *mut u8 {
        let (word, width) =
            (self.remote(context, call, "on", at, scalar.size(), pe), scalar.size());
        context.check_word(call, word.addr(), width, SegmentId::Device);
        word
    }

    /// Puts or gets a run or a grid.
    ///
    /// # Safety
    /// The local side must be valid for every block until the stream has got that far.
    #[track_caller]
    pub unsafe fn transfer(
        &self,
        context: &Context,
        call: &str,
        at: Addr,
        transfer: Transfer,
        pe: usize,
    ) {
        let Transfer { action, pattern, local, .. } = transfer;
        assert!(matches!(
            (action, pattern),
            (Action::Put | Action::Get, Pattern::Run(_) | Pattern::Grid(_))
        ));
        let towards = if action == Action::Get { "from" } else { "to" };
        let remote = self.remote(context, call, towards, at, pattern.remote_span(), pe);
        if pattern.bytes() > 0 {
            let route = Route::new(action, pattern, remote, self.job.address_on_card(call, local));
            // SAFETY: `remote` has been checked, and the caller vouches for the local side.
            self.expect(call, unsafe {
                self.lane(call).walk(route, 0..pattern.bytes(), ptr::null())
            });
        }
    }

    /// Puts `bytes`, which travel in the stream as the widest words that their place allows.
    #[track_caller]
    pub fn store(&self, context: &Context, call: &str, at: Addr, bytes: &[u8], pe: usize) {
        let (to, mut done) = (self.remote(context, call, "to", at, bytes.len(), pe), 0);
        while done < bytes.len() {
            let width =
                1 << ((to.addr() + done) | 8).trailing_zeros().min((bytes.len() - done).ilog2());
            let value = bytes[done..][..width]
                .iter()
                .rev()
                .fold(0, |bits, &byte| bits << 8 | u128::from(byte));
            let set = Atomic::new(AtomicOp::Set, Scalar::unsigned(width as u8), value);
            // SAFETY: there is no local buffer.
            unsafe { self.atomic(context, call, None, at.skip(done), set, pe) };
            done += width;
        }
    }

    /// Applies an atomic, and stores the word's old bits in `old` if there is one.
    ///
    /// # Safety
    /// `old` must be valid for the atomic's width until the stream has got that far.
    #[track_caller]
    pub unsafe fn atomic(
        &self,
        context: &Context,
        call: &str,
        old: Option<Local>,
        at: Addr,
        atomic: Atomic,
        pe: usize,
    ) {
        let (word, lane) = (self.word(context, call, at, atomic.scalar, pe), self.lane(call));
        let old = match old {
            Some(old) => self.job.address_on_card(call, old),
            None => ptr::null_mut(),
        };
        // SAFETY: the word has been checked, and the caller vouches for `old`.
        self.expect(call, unsafe {
            match as_write(word, atomic) {
                Some(write) => lane.word_ops(&[write]),
                None => lane.atomic(word, atomic, old, (ptr::null_mut(), 0)),
            }
        });
    }

    /// Holds the stream until this PE's 8-byte `signal` compares so with `value`.
    #[track_caller]
    pub fn wait(&self, context: &Context, call: &str, signal: Addr, cmp: Cmp, value: u64) {
        let word = self.word(context, call, signal, Scalar::unsigned(8), context.my_pe());
        // SAFETY: the word has been checked.
        self.expect(call, unsafe { self.lane(call).signal_and_wait(None, cmp, &[(word, value)]) });
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let Some(link) = self.job.node.link.get().filter(|_| self.tie != Tie::Loose) else {
            return;
        };
        // SAFETY: the stream is tracked and live. The runtime lets its work finish after it is destroyed.
        unsafe {
            _ = link.untrack(self.handle);
            if self.tie == Tie::Owned {
                _ = link.gpu.card.runtime.destroy_stream(self.handle);
            }
        }
    }
}
