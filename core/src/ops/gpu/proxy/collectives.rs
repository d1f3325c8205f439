//! The collectives of streams and kernels on teams that span nodes.
//!
//! Each is the host's collective, on the team's copy for that origin. Its data passes through host memory,
//! by copies that need no room on the GPU.

use std::collections::VecDeque;
use std::panic::Location;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::kernels::own_bytes;
use super::streams::LastingBuffer;
use crate::backend::gpu::{KernelCollective, ProxyCollective};
use crate::backend::network::NodeMemory;
use crate::base::scalar::{Kind, Operator, Scalar};
use crate::base::{AllGatherExt, Checked, lock};
use crate::collective::{self, CollectiveKind, ElementType, Operands, Reduction, Signature, Task};
use crate::memory::{Action, Completion, Dim, Grid, Local, Transfer};
use crate::ops::Collective;
use crate::ops::collective::CheckedCollective;
use crate::runtime::{Job, UNKNOWN_SITE};
use crate::team::TeamState;

/// How long a thread looks for the next collective before it sleeps.
const LINGER: Duration = Duration::from_micros(500);

/// One member's call of a collective.
pub(in crate::ops::gpu) struct ProxiedCall {
    name: &'static str,
    pub(in crate::ops::gpu) site: &'static Location<'static>,
    signature: Signature,
    data: ProxiedData,
}

enum ProxiedData {
    None,
    /// This member's words, and the member whose words it wants.
    Words([u64; 2], usize),
    /// The destination and the source, and the elements in a part.
    Buffers(Collective, [LastingBuffer; 2], usize),
}

impl ProxiedCall {
    pub(in crate::ops::gpu) fn barrier(name: &'static str, tag: u64) -> Self {
        Self {
            name,
            site: UNKNOWN_SITE,
            signature: CollectiveKind::Barrier.with(tag),
            data: ProxiedData::None,
        }
    }

    pub(in crate::ops::gpu) fn new(name: &'static str, checked: CheckedCollective) -> Self {
        let CheckedCollective { collective, signature, operands, .. } = checked;
        let buffers = [operands.dest, operands.source].map(LastingBuffer::new);
        Self {
            name,
            site: UNKNOWN_SITE,
            signature,
            data: ProxiedData::Buffers(collective, buffers, operands.count),
        }
    }

    pub(super) fn of_kernel(team: &TeamState, request: KernelCollective) -> Checked<Self> {
        let KernelCollective { buffers, count, size, .. } = request;
        let element = ElementType { name: "elements", size };
        let reduction =
            |scalar: Scalar, operator| Reduction::new(kind_name(scalar.kind), scalar, operator);
        let (name, collective) = match request.collective {
            ProxyCollective::Barrier(tag) => return Ok(Self::barrier("barrier", tag)),
            ProxyCollective::Exchange { tag, other, words } => {
                team.check_pe("a kernel's alltoallv", "to", other)?;
                return Ok(Self {
                    data: ProxiedData::Words(words, other),
                    ..Self::barrier("alltoallv", tag)
                });
            }
            ProxyCollective::Broadcast { root } => {
                ("broadcast", Collective::Broadcast(element, root, true))
            }
            ProxyCollective::Fcollect => ("fcollect", Collective::Fcollect(element)),
            ProxyCollective::Alltoall => ("alltoall", Collective::Alltoall(element, [1, 1])),
            ProxyCollective::Reduce(scalar, operator) => {
                (reduce_name(operator), Collective::Reduce(reduction(scalar, operator)))
            }
            ProxyCollective::Scan { scalar, operator, inclusive } => (
                if inclusive { "an inclusive scan" } else { "an exclusive scan" },
                Collective::Scan(reduction(scalar, operator), inclusive),
            ),
        };
        let (signature, [size, counts @ ..]) = collective.check(team, name, count)?;
        let buffer = |side: usize| match counts[side].saturating_mul(size) {
            0 => Ok(LastingBuffer::new(Local::private(std::ptr::dangling::<u128>()))),
            len => own_bytes(team.job(), buffers[side], len).map(LastingBuffer::new),
        };
        Ok(Self {
            name,
            site: UNKNOWN_SITE,
            signature,
            data: ProxiedData::Buffers(collective, [buffer(0)?, buffer(1)?], count),
        })
    }

    /// Runs it on `team`, and gives the words of an exchange.
    ///
    /// # Safety
    /// Its buffers must be valid.
    pub(super) unsafe fn run(&self, team: &TeamState) -> [u64; 2] {
        let task = Task::enter(team, self.name, self.signature, self.site);
        let task = task.unwrap_or_else(|mistake| {
            team.job().fail(format_args!("{mistake}{}", team.origin.words()))
        });
        match self.data {
            ProxiedData::None => collective::barrier(&task),
            ProxiedData::Words(words, other) => return task.gather(words)[other],
            // SAFETY: the caller vouches for the buffers.
            ProxiedData::Buffers(collective, buffers, count) => unsafe {
                self.run_staged(&task, team, collective, buffers, count)
            },
        }
        [0; 2]
    }

    unsafe fn run_staged(
        &self,
        task: &Task,
        team: &TeamState,
        collective: Collective,
        [dest, source]: [LastingBuffer; 2],
        count: usize,
    ) {
        let (collective, strides) = match collective {
            Collective::Alltoall(element, strides) => {
                (Collective::Alltoall(element, [1, 1]), strides)
            }
            other => (other, [1, 1]),
        };
        let (_, [size, counts @ ..]) =
            collective.check(team, self.name, count).expect("it has been checked");
        let (reads, writes) = match collective {
            Collective::Broadcast(_, root, _) if root != team.my_pe() => (false, true),
            Collective::Broadcast(.., to_root) => {
                (true, to_root && dest.get().ptr != source.get().ptr)
            }
            _ => (true, true),
        };
        let lens = counts.map(|count| count * size);
        let mut staged =
            lens.map(|len| Vec::<u128>::with_capacity(len.div_ceil(size_of::<u128>())));
        let staged = staged.each_mut().map(|buffer| Local::private(buffer.as_mut_ptr()));
        let node = &team.job().node;
        let copy = |action, side: usize, local: LastingBuffer| {
            let dim = Dim {
                count: counts[side],
                remote: size,
                local: strides[side].saturating_mul(size.cast_signed()),
            };
            let grid = Grid::new(size, std::iter::once(dim)).expect("the sizes have been checked");
            let transfer = Transfer {
                action,
                pattern: grid.pattern(),
                local: local.get(),
                completion: Completion::Blocking,
            };
            // SAFETY: the caller vouches for the buffer, and its copy has room for all its elements.
            node.expect(unsafe { node.pack(staged[side], transfer) });
            node.complete_gpu();
        };
        if reads {
            copy(Action::Put, 1, source);
        }
        let operands = Operands { dest: staged[0], source: staged[1], count, size };
        // SAFETY: the copies are as long as the collective needs.
        unsafe {
            CheckedCollective { collective, signature: self.signature, operands, lens }.run_as(task)
        };
        if writes {
            copy(Action::Get, 0, dest);
        }
    }
}

/// A kernel tells only so much of its elements' type.
fn kind_name(kind: Kind) -> &'static str {
    ["signed integers", "unsigned integers", "floats", "bfloats", "complex numbers", "elements"]
        [kind as usize]
}

fn reduce_name(operator: Operator) -> &'static str {
    [
        "sum_reduce",
        "prod_reduce",
        "min_reduce",
        "max_reduce",
        "and_reduce",
        "or_reduce",
        "xor_reduce",
    ][operator as usize]
}

/// As many threads as collectives have been under way at once. They end when this is dropped.
#[derive(Default)]
pub(super) struct CollectiveThreads(Arc<(Mutex<CollectiveBacklog>, Condvar)>);

#[derive(Default)]
struct CollectiveBacklog {
    calls: VecDeque<Box<dyn FnOnce() + Send>>,
    idle: usize,
    is_closed: bool,
}

impl CollectiveThreads {
    pub(super) fn run(&self, job: &Arc<Job>, call: impl FnOnce() + Send + 'static) {
        let (shared, mut backlog) = (self.0.clone(), lock(&self.0.0));
        backlog.calls.push_back(Box::new(call));
        if backlog.idle >= backlog.calls.len() {
            drop(backlog);
            return self.0.1.notify_one();
        }
        backlog.idle += 1;
        let work = move || {
            while let Some(call) = Self::next(&shared) {
                call();
                lock(&shared.0).idle += 1;
            }
        };
        job.node.expect(super::thread::spawn("symheap-team", job.clone(), work));
    }

    fn next(
        (backlog, arrival): &(Mutex<CollectiveBacklog>, Condvar),
    ) -> Option<Box<dyn FnOnce() + Send>> {
        let began = Instant::now();
        while lock(backlog).calls.is_empty() && began.elapsed() < LINGER {
            std::thread::yield_now();
        }
        let backlog = arrival.wait_while(lock(backlog), |it| it.calls.is_empty() && !it.is_closed);
        let mut backlog = backlog.unwrap_or_else(PoisonError::into_inner);
        backlog.idle -= 1;
        backlog.calls.pop_front()
    }
}

impl Drop for CollectiveThreads {
    fn drop(&mut self) {
        lock(&self.0.0).is_closed = true;
        self.0.1.notify_all();
    }
}
