//! Hands a checked operation to the back end that can carry it out, and completes operations.
//!
//! The program's operations arrive here from `ops`. So do those that the engine issues itself, for
//! collectives, allocations and reports.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::atomic::fence;

use super::Job;
use crate::backend::gpu::GpuClient;
use crate::backend::network::{CompletionGroup, NodeMemory};
use crate::memory::{Action, Atomic, Completion, Local, Place, Reply, Transfer};

/// A one-sided operation, with `At` for its remote addresses. A front end gives an
/// [`Addr`](crate::memory::Addr), and checking turns that into a `Place`, which names the PE.
#[derive(Clone, Copy)]
pub enum Operation<'a, At> {
    /// A put, get or accumulate.
    Transfer(At, Transfer<'a>),
    /// A put of one element, whose bytes are copied before the call returns.
    Store(At, &'a [u8]),
    /// An atomic, and what becomes of the word's old bits.
    Atomic(At, Atomic, Reply<'a>),
    /// A put, and an atomic on the same PE that takes effect after it.
    PutSignal(At, Transfer<'a>, At, Atomic),
}

impl Operation<'_, Place> {
    /// Where it begins on its target.
    #[inline(always)]
    pub(crate) fn place(&self) -> Place {
        let (Self::Transfer(place, _)
        | Self::Store(place, _)
        | Self::Atomic(place, ..)
        | Self::PutSignal(place, ..)) = self;
        *place
    }

    /// The bytes that it moves or updates, without a signal's.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Transfer(_, transfer) | Self::PutSignal(_, transfer, ..) => {
                transfer.pattern.bytes()
            }
            Self::Store(_, bytes) => bytes.len(),
            Self::Atomic(_, atomic, _) => atomic.scalar.size(),
        }
    }
}

impl Job {
    /// Carries an operation out as one of `group`. Gives an atomic's old bits, if it returns them.
    ///
    /// # Safety
    /// The operation's local buffer must be valid until its completion.
    #[inline(always)]
    pub(crate) unsafe fn dispatch(&self, group: &CompletionGroup, what: Operation<Place>) -> u128 {
        use Operation::{Atomic, PutSignal, Store, Transfer};
        let place = what.place();
        let is_remote = |_: &_| self.placement().local_rank_of(place.pe).is_none();
        let (node, network) = (&self.node, self.network.as_deref().filter(is_remote));
        // SAFETY: the caller vouches for the local buffer, and `old` is as wide as any atomic.
        unsafe {
            let transfer = |transfer| match network {
                Some(network) => network.transfer(group, place, self.secured(transfer), None),
                None => {
                    node.expect(node.transfer(GpuClient::Program, place, self.secured(transfer)))
                }
            };
            match (what, network) {
                (Transfer(_, it), _) => transfer(it),
                (Store(_, bytes), _) => {
                    let local = Local::private(bytes.as_ptr());
                    transfer(self::Transfer::run(Action::Put, local, bytes.len()));
                }
                (PutSignal(_, put, flag, signal), Some(network)) => {
                    self.fence();
                    network.transfer(group, place, self.secured(put), Some((flag, signal)));
                }
                (PutSignal(_, put, flag, signal), None) => {
                    transfer(put);
                    self.fence();
                    node.expect(node.atomic(flag, signal, false));
                }
                (Atomic(_, atomic, reply), _) => {
                    let fetches = !matches!(reply, Reply::Discard);
                    let is_foreign = matches!(reply, Reply::Store(to) if self.is_foreign(to));
                    let old = match network {
                        Some(to) if is_foreign => to.atomic(group, place, atomic, Reply::Return),
                        Some(to) => return to.atomic(group, place, atomic, reply),
                        None => node.expect(node.atomic(place, atomic, fetches)),
                    };
                    if let Reply::Store(to) = reply {
                        node.copy(to, Local::private(&raw const old), atomic.scalar.size());
                    }
                    return old;
                }
            }
        }
        0
    }

    /// Whether `local` is symmetric memory of another job.
    #[inline]
    pub(crate) fn is_foreign(&self, local: Local) -> bool {
        local.addr.is_some_and(|at| !Arc::ptr_eq(&at.region.placement, &self.node.placement))
    }

    /// `transfer`, made blocking if its local side is another job's. That job does not wait for this
    /// one's operations before it frees a block or lends it out.
    #[inline]
    fn secured<'a>(&self, mut transfer: Transfer<'a>) -> Transfer<'a> {
        if self.is_foreign(transfer.local) {
            transfer.completion = Completion::Blocking;
        }
        transfer
    }

    /// An atomic of the engine's own. Unless it `fetches`, it is complete by the next barrier.
    pub(crate) fn own_atomic(&self, place: Place, atomic: Atomic, fetches: bool) -> u128 {
        let reply = if fetches { Reply::Return } else { Reply::Discard };
        // SAFETY: there is no local buffer.
        unsafe { self.dispatch(&self.own_group, Operation::Atomic(place, atomic, reply)) }
    }

    /// A blocking get of the engine's own, into host memory.
    ///
    /// # Safety
    /// Any bytes must be valid in `to`.
    pub(crate) unsafe fn own_get<T: ?Sized>(&self, place: Place, to: &mut T) {
        let (len, local) = (size_of_val(to), Local::private(std::ptr::from_mut(to).cast::<u8>()));
        let get = Operation::Transfer(place, Transfer::run(Action::Get, local, len));
        // SAFETY: the get blocks, so `to` outlives it.
        unsafe { self.dispatch(&self.own_group, get) };
    }

    /// Serves other nodes. Says whether there was anything to do.
    #[inline]
    pub(super) fn progress(&self) -> bool {
        self.network.as_ref().is_some_and(|network| network.progress())
    }

    /// Has this PE's later operations take effect after its earlier ones, at each target.
    #[inline]
    pub(crate) fn fence(&self) {
        self.node.complete_gpu();
        self.network.as_ref().inspect(|network| network.fence());
        // Pairs with the acquire by which the target reads a later store.
        fence(Release);
    }

    /// Completes what the GPU and the network have pending for `group` and `pe`, or for all. Stores
    /// to the node's memory become visible with the next release.
    #[inline]
    pub(crate) fn complete(&self, group: Option<&CompletionGroup>, pe: Option<usize>) {
        self.node.complete_gpu();
        // While one thread finishes the job, another may still have an operation under way.
        let is_over = || self.is_finished() && self.node.is_forked();
        if let Some(network) = self.network.as_ref().filter(|_| !is_over()) {
            network.quiet(group, pe);
        }
    }

    /// [`Self::complete`] for all groups, and for kernels.
    #[inline]
    pub(crate) fn complete_all(&self) {
        self.complete_with_kernels(None, None);
    }

    /// A job with neither a network nor a GPU pays only for the test.
    #[inline(always)]
    fn complete_with_kernels(&self, group: Option<&CompletionGroup>, pe: Option<usize>) {
        #[cold]
        #[inline(never)]
        fn out_of_line(job: &Job, group: Option<&CompletionGroup>, pe: Option<usize>) {
            job.complete_kernels();
            job.complete(group, pe);
        }
        if self.network.is_some() || self.has_gpu() {
            out_of_line(self, group, pe);
        }
    }

    /// [`Self::complete`], also for kernels, after which the operations are visible everywhere.
    #[inline]
    pub(crate) fn quiet(&self, group: Option<&CompletionGroup>, pe: Option<usize>) {
        self.complete_with_kernels(group, pe);
        // Pairs with other PEs' quiets: of two that each put, quiet and get, one sees the other's put.
        fence(SeqCst);
    }

    /// Completes the operations of every context of this PE.
    #[inline]
    #[track_caller]
    pub fn quiet_all(&self, call: &str) {
        self.watch(call).inspect(|call| call.quiet(None, None));
        self.quiet(None, None);
    }
}
