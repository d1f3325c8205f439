//! Issues a kernel's one-sided requests. They are checked and counted as the host's calls are.
//!
//! A full grid stores single words faster than records can carry them, and far faster than a target's driver
//! could write them. So the stores of a burst become one indexed put for each PE.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::analysis::CallDetail;
use crate::backend::gpu::{HeapAddress, KernelBuffer, KernelRequest};
use crate::backend::network::CompletionGroup;
use crate::base::{Checked, Misuse, misuse};
use crate::memory::{Action, Addr, Completion, Local, Pattern, Reply, SegmentId, Transfer};
use crate::ops::Operation;
use crate::ops::issue::OperationCheck;
use crate::runtime::Job;
use crate::team::TeamState;

/// Fewer stores than this go one by one, which takes no kernel at the target.
const SHORTEST_LIST: usize = 4;
/// The most stores that are held back, for all PEs together.
const MOST_HELD: usize = 1 << 15;
/// How long a burst of stores may pause before those held leave.
const PAUSE: Duration = Duration::from_micros(3);

/// A world PE, one of its heaps, and the width of the words.
type StoreTarget = (usize, SegmentId, usize);

#[derive(Default)]
struct StoreList {
    indices: Vec<usize>,
    values: Vec<u8>,
}

pub(super) struct KernelIssuer<'a> {
    world: &'a TeamState,
    group: &'a CompletionGroup,
    lists: BTreeMap<StoreTarget, StoreList>,
    held: usize,
    /// When the queue was last found to have new requests.
    fed: Instant,
}

/// The address in the job's own terms.
pub(super) fn address(job: &Job, HeapAddress { heap, offset }: HeapAddress) -> Checked<Addr<'_>> {
    job.region(heap).map_or_else(
        || misuse!("a kernel uses the {heap}, but the job has none"),
        |region| Ok(region.at(offset)),
    )
}

/// This PE's `len` bytes at that address.
pub(super) fn own_bytes(job: &Job, at: HeapAddress, len: usize) -> Checked<Local<'_>> {
    address(job, at)?
        .local(len)
        .map_or_else(|| misuse!("a kernel's buffer reaches past the {}", at.heap), Ok)
}

impl<'a> KernelIssuer<'a> {
    pub(super) fn new(world: &'a TeamState, group: &'a CompletionGroup) -> Self {
        Self { world, group, lists: BTreeMap::new(), held: 0, fed: Instant::now() }
    }

    /// # Safety
    /// A put's payload must be valid during the call, and that of a reply until the group's next quiet.
    #[inline]
    pub(super) unsafe fn issue(&mut self, request: KernelRequest) -> Checked<()> {
        let job = self.world.job();
        match request {
            KernelRequest::Store { pe, at, width, value } if at.offset & (width - 1) == 0 => {
                let list = self.lists.entry((pe, at.heap, width)).or_default();
                list.indices.push(at.offset >> width.trailing_zeros());
                list.values.extend(value.to_le_bytes());
                list.values.truncate(list.indices.len() * width);
                self.held += 1;
                if self.held == MOST_HELD { self.flush() } else { Ok(()) }
            }
            KernelRequest::Store { width, .. } => {
                misuse!("a kernel's p on a misaligned word of {width} bytes")
            }
            KernelRequest::Quiet | KernelRequest::Collective(_) => Ok(()),
            KernelRequest::Fence => self.flush().map(|()| job.fence()),
            KernelRequest::Atomic { pe, at, atomic, is_fenced, old } => {
                self.flush()?;
                if is_fenced {
                    job.fence();
                }
                let reply = old.map_or(Reply::Discard, |old| Reply::Store(Local::private(old)));
                // SAFETY: the caller vouches for the reply.
                unsafe {
                    self.dispatch("atomic", pe, Operation::Atomic(address(job, at)?, atomic, reply))
                }
            }
            KernelRequest::Transfer { pe, at, action, len, local } => {
                self.flush()?;
                let (local, completion) = match (local, action) {
                    (KernelBuffer::Payload(data), Action::Put) => {
                        (Local::private(data), Completion::Blocking)
                    }
                    (KernelBuffer::Payload(data), _) => {
                        (Local::private(data), Completion::Deferred)
                    }
                    (KernelBuffer::Heap { at: own, .. }, _) => {
                        (own_bytes(job, own, len)?, Completion::Deferred)
                    }
                };
                let transfer = Transfer { completion, ..Transfer::run(action, local, len) };
                let call = if action == Action::Put { "put" } else { "get" };
                // SAFETY: the caller vouches for a payload, and a heap lasts as long as the job.
                unsafe { self.dispatch(call, pe, Operation::Transfer(address(job, at)?, transfer)) }
            }
        }
    }

    /// For when the queue is empty, after it `was_fed` or not. Sends the stores unless their burst seems to
    /// go on. Says whether the proxy should look again at once.
    pub(super) fn flush_if_stale(&mut self, was_fed: bool) -> Checked<bool> {
        let was_holding = self.held > 0;
        if was_holding && was_fed {
            self.fed = Instant::now();
        }
        if was_holding && (self.held < SHORTEST_LIST || self.fed.elapsed() > PAUSE) {
            self.flush()?;
        }
        Ok(was_fed || was_holding)
    }

    /// Sends the stores that have been held back.
    pub(super) fn flush(&mut self) -> Checked<()> {
        self.held = 0;
        while let Some(((pe, heap, width), StoreList { indices, values })) = self.lists.pop_first()
        {
            let start = address(self.world.job(), HeapAddress { heap, offset: 0 })?;
            let put = Transfer::run(Action::Put, Local::private(values.as_ptr()), 0);
            // SAFETY: the puts block, and each has a value for each index.
            unsafe {
                if indices.len() >= SHORTEST_LIST {
                    let pattern = Pattern::Indexed { block: width, indices: &indices };
                    self.dispatch(
                        "p",
                        pe,
                        Operation::Transfer(start, Transfer { pattern, ..put }),
                    )?;
                    continue;
                }
                for (index, value) in indices.iter().zip(values.chunks(width)) {
                    self.dispatch("p", pe, Operation::Store(start.skip(index * width), value))?;
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// The operation's local buffer must be valid until its completion.
    unsafe fn dispatch(
        &self,
        call: &'static str,
        pe: usize,
        operation: Operation<Addr>,
    ) -> Checked<()> {
        let check = OperationCheck { team: self.world, call, pe, stream: None };
        let operation = check
            .operation(operation)
            .map_err(|mistake| Misuse::new(format_args!("a kernel's {mistake}")))?;
        let (job, target) = (self.world.job(), Some(pe as u32));
        let _timed = job.time_kernel_call(
            call,
            CallDetail { bytes: operation.bytes(), target, ..CallDetail::default() },
        );
        // SAFETY: the remote side has been checked, and the caller vouches for the local one.
        unsafe { job.dispatch(self.group, operation) };
        Ok(())
    }
}
