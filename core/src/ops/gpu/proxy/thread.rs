//! The proxy's loop. It takes new work, issues it, and tells the GPU what has completed.
//!
//! A GPU cannot wake a thread, so the loop polls. It backs off as a wait does, and then sleeps for a
//! millisecond at most.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::collectives::{CollectiveThreads, ProxiedCall};
use super::kernels::KernelIssuer;
use super::{Proxy, StreamWork};
use crate::backend::gpu::{KernelCollective, KernelQueueReader, KernelRequest};
use crate::backend::network::{CompletionGroup, Network, NodeMemory, PendingQuiet};
use crate::base::{Checked, Error, Result, misuse};
use crate::node::Backoff;
use crate::runtime::{Job, LocalNode};
use crate::team::{CallOrigin, TeamState};

/// The most slots that are read before the other work has its turn.
const BATCH: u64 = 4096;
/// How long after its last work the proxy goes on serving other nodes. An answer mostly comes by then.
const SERVES_FOR: Duration = Duration::from_micros(300);
/// Looks for work between two polls of the network, while no answer is due. A poll takes about as long.
const LOOKS_FOR_A_POLL: usize = 64;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// Starts a thread whose panic ends the job.
pub(super) fn spawn(
    name: &str,
    job: Arc<Job>,
    work: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>> {
    let guarded = move || {
        catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|_| job.fail("the GPU's proxy has panicked"))
    };
    thread::Builder::new()
        .name(name.into())
        .spawn(guarded)
        .map_err(|cause| Error::system("start a thread", cause))
}

/// Work that may begin once the kernels' earlier requests are complete.
enum Deferred {
    Stream(usize, StreamWork),
    Kernel(KernelCollective),
}

/// Whom to tell when a quiet is complete.
enum Awaiter {
    /// The kernels, of this ticket.
    Kernels(u64),
    Stream(usize),
}

struct ProxyLoop<'a> {
    proxy: &'a Arc<Proxy>,
    job: &'a Arc<Job>,
    network: &'a Network<LocalNode>,
    group: &'a CompletionGroup,
    reader: KernelQueueReader<'a>,
    issuer: KernelIssuer<'a>,
    collectives: CollectiveThreads,
    /// The ticket that somebody waits for, and that of the latest quiet.
    wanted: u64,
    quieted: u64,
    deferred: Vec<(u64, Deferred)>,
    quiets: VecDeque<(PendingQuiet, Awaiter)>,
}

pub(super) fn run(proxy: &Arc<Proxy>, world: &TeamState) {
    let (job, group) = (world.job(), &CompletionGroup::default());
    let network = job.network.as_deref().expect("a job on one node has no proxy");
    let (reader, issuer) =
        (KernelQueueReader::new(&proxy.kernels), KernelIssuer::new(world, group));
    let (collectives, wanted, quieted, deferred, quiets) = Default::default();
    let mut this = ProxyLoop {
        proxy,
        job,
        network,
        group,
        reader,
        issuer,
        collectives,
        wanted,
        quieted,
        deferred,
        quiets,
    };
    let (mut backoff, mut worked, mut waiter) =
        (Backoff::for_network(job.node.spin), Instant::now(), None);
    while !proxy.is_stopped.load(Relaxed) {
        let looks = if waiter.is_some() && this.quiets.is_empty() { LOOKS_FOR_A_POLL } else { 1 };
        if (0..looks).any(|_| this.step().unwrap_or_else(|mistake| job.fail(mistake))) {
            (backoff, worked) = (Backoff::for_network(job.node.spin), Instant::now());
            if waiter.is_none() {
                waiter = network.begin_wait();
                proxy.is_serving.store(waiter.is_some(), Relaxed);
            }
            continue;
        }
        if waiter.take_if(|_| this.quiets.is_empty() && worked.elapsed() > SERVES_FOR).is_some() {
            proxy.is_serving.store(false, Relaxed);
        }
        if waiter.is_some() && network.progress() {
            backoff.wake();
            continue;
        }
        backoff.pause_with(|time| match &waiter {
            Some(waiter) => waiter.sleep(time.min(LONGEST_SLEEP)),
            None => (thread::park_timeout(time.min(LONGEST_SLEEP)), false).1,
        });
    }
    proxy.is_serving.store(false, Relaxed);
}

impl ProxyLoop<'_> {
    /// Says whether there was anything to do.
    fn step(&mut self) -> Checked<bool> {
        let mut has_worked = self.read_kernel_requests()? | self.reader.free();
        self.proxy.streams.poll(|index, work| {
            let end = self.job.node.expect(self.proxy.kernels.end());
            self.wanted = self.wanted.max(end);
            self.deferred.push((end, Deferred::Stream(index, work)));
        });
        let (position, wanted) =
            (self.reader.position(), self.wanted.max(self.proxy.wanted.load(Relaxed)));
        if self.quieted < wanted && self.quieted < position {
            self.issuer.flush()?;
            self.quieted = position;
            self.begin_quiet(Awaiter::Kernels(position));
            has_worked = true;
        }
        while let Some((_, awaiter)) =
            self.quiets.pop_front_if(|(quiet, _)| self.network.is_complete(quiet))
        {
            self.job.node.complete_gpu();
            match awaiter {
                Awaiter::Kernels(ticket) => self.proxy.kernels.set_completed(ticket),
                Awaiter::Stream(index) => self.proxy.streams.finish(index),
            }
            has_worked = true;
        }
        let completed = self.proxy.kernels.completed();
        while let Some(ready) = self.deferred.iter().position(|(ticket, _)| *ticket <= completed) {
            let (_, work) = self.deferred.swap_remove(ready);
            self.begin(work)?;
            has_worked = true;
        }
        Ok(has_worked)
    }

    fn read_kernel_requests(&mut self) -> Checked<bool> {
        let start = self.reader.position();
        while self.reader.position() < start + BATCH {
            let Some(request) = self.job.node.expect(self.reader.read()) else {
                return self.issuer.flush_if_stale(self.reader.position() > start);
            };
            if request.is_awaited() {
                self.wanted = self.wanted.max(self.reader.position());
            }
            match request {
                KernelRequest::Collective(call) => {
                    self.deferred.push((self.reader.position(), Deferred::Kernel(call)))
                }
                // SAFETY: the reader frees a put's payload only after this, and a get's after its completion.
                _ => unsafe { self.issuer.issue(request)? },
            }
        }
        Ok(true)
    }

    fn begin_quiet(&mut self, awaiter: Awaiter) {
        self.quiets.push_back((self.network.begin_quiet(self.group, None), awaiter));
    }

    fn begin(&mut self, work: Deferred) -> Checked<()> {
        let proxy = self.proxy.clone();
        match work {
            Deferred::Stream(index, StreamWork::Quiet) => proxy.streams.finish(index),
            Deferred::Stream(index, StreamWork::OneSided(operation)) => {
                // SAFETY: the stream's caller vouches for the buffer until the stream goes on.
                unsafe { self.job.dispatch(self.group, operation.get()) };
                self.begin_quiet(Awaiter::Stream(index));
            }
            Deferred::Stream(index, StreamWork::Collective(team, call)) => {
                self.collectives.run(self.job, move || {
                    // SAFETY: as above.
                    unsafe { call.run(team.for_proxy(CallOrigin::Stream)) };
                    drop(team);
                    proxy.streams.finish(index);
                })
            }
            Deferred::Kernel(request) => {
                let Some(team) = TeamState::in_gpu_slot(self.job, Some(request.slot)) else {
                    return misuse!("a kernel uses a team that is invalid or has been destroyed");
                };
                let call = ProxiedCall::of_kernel(&team, request)?;
                self.collectives.run(self.job, move || {
                    // SAFETY: the buffers lie in the heaps, which last as long as the job.
                    let exchanged = unsafe { call.run(team.for_proxy(CallOrigin::Kernel)) };
                    drop(team);
                    proxy.peers.end_collective(request.slot, exchanged);
                });
            }
        }
        Ok(())
    }
}
