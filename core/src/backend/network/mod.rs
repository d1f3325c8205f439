//! Operations on the PEs of other nodes, by RDMA and as active messages.
//!
//! The protocol is in this folder, and runs over any [`link`]. If that has RDMA, contiguous puts and
//! gets use it ([`rdma_transfer`], [`rdma_queue`], [`registration`]). Any other operation is split into fragments
//! ([`fragments`]), and each becomes a record ([`wire`]) in a packet to its target ([`origin`],
//! [`endpoint`], [`burst`]). The target applies each origin's packets in order ([`target`]). It responds
//! to those that read, and acknowledges all ([`outbox`]). A quiet waits for those acknowledgements, and
//! so does an origin that has a full window of packets in flight. Without RDMA, large contiguous data
//! is not packed either: the link sends it from buffer to buffer, as bulk data. Collectives send
//! [`messages`].
//!
//! Any thread that waits in the library serves requests. Otherwise the [`progress`] thread does, which
//! an arrival wakes ([`alarm`], [`doorbell`]), or a put that has learnt to wait for its [`reply`]. No acknowledgement depends on the target's program, so no
//! wait here can deadlock.

mod alarm;
mod burst;
mod completion;
mod direct;
mod doorbell;
mod endpoint;
mod fragments;
mod guard;
mod link;
mod matcher;
mod messages;
mod operations;
mod origin;
mod outbox;
mod pe_set;
mod progress;
mod rdma_queue;
mod rdma_transfer;
mod registration;
mod rendezvous;
mod reply;
mod target;
#[cfg(test)]
mod tests;
mod wire;
mod worker;

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use alarm::Alarm;
pub(crate) use completion::CompletionGroup;
use doorbell::Doorbell;
pub(crate) use guard::Waiter;
#[cfg(feature = "mpi")]
pub(crate) use link::MpiLink;
use link::{Direction, Tag};
pub(crate) use link::{Link, Provider, TcpLink};
pub(crate) use messages::{Envelope, Message, PendingSend, StrayMessage};
pub use operations::PendingQuiet;
use outbox::Outbox;
use progress::Progress;
use worker::Worker;

use crate::base::{AllGatherExt, Error, Result, lock, say};
use crate::memory::{Atomic, Local, Place, Transfer};
use crate::node::Node;

/// The most bytes in flight to one PE from all others together, unless the windows are at their
/// minimum.
const IN_FLIGHT_TO_ONE: usize = 256 << 20;

/// No program polls for a longer put to arrive.
const LONGEST_FLAG: usize = 256;

/// How much an origin may send, which shrinks as the job grows. It is the same on all PEs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct FlowLimits {
    /// Bytes sent to one PE and not yet acknowledged, past which no more packets leave.
    window: usize,
    /// Bytes in a packet and its response together.
    packet: usize,
}

impl FlowLimits {
    fn for_job(pes: usize) -> Self {
        let window = (IN_FLIGHT_TO_ONE / pes).clamp(8 << 10, 1 << 20);
        // With the link's own header it stays within the 64 KiB that go over TCP without a handshake.
        Self { window, packet: (window / 2).min(63 << 10).next_multiple_of(wire::WORD) }
    }

    /// The most data in one record.
    fn fragment(self) -> usize {
        self.packet - (wire::LONGEST_HEADER + 1) * wire::WORD
    }

    /// From this length on, contiguous data is worth the link's handshake.
    fn bulk_from(self) -> usize {
        4 * self.packet
    }
}

/// The most bytes in a packet, in a job of so many `pes`.
pub(crate) fn packet_size(pes: usize) -> usize {
    FlowLimits::for_job(pes).packet
}

/// This node's memory, host and GPU alike, as the network reads and writes it.
pub(crate) trait NodeMemory: Deref<Target = Node> + Send + Sync + 'static {
    /// Carries out another node's transfer.
    ///
    /// # Safety
    /// The local side must be valid for every block.
    unsafe fn serve_transfer(&self, place: Place, transfer: Transfer) -> Result<()>;

    /// Carries out another node's atomic, and gives the word's old bits if `fetch`.
    fn serve_atomic(&self, place: Place, atomic: Atomic, fetch: bool) -> Result<u128>;

    /// Carries out a transfer between a `packet` and a buffer of this process.
    ///
    /// # Safety
    /// Both sides must be valid for every block, until the transfer's completion.
    unsafe fn pack(&self, packet: Local, transfer: Transfer) -> Result<()>;

    /// Completes those of the calls above that went to a GPU.
    fn complete_gpu(&self);
}

/// One PE's connection to the other nodes. Any thread may call it.
pub(crate) struct Network<M> {
    node: Arc<M>,
    limits: FlowLimits,
    worker: Mutex<Worker<M>>,
    /// Threads that are blocked on the worker. Those that merely poll make way for them.
    contenders: AtomicU32,
    /// Whether a fence has come since the last operation.
    is_fenced: AtomicBool,
    /// The least length that goes by RDMA. A word may not, since it must not tear.
    rdma_from: usize,
    /// See [`Link::direct_tags`].
    direct_tags: u32,
    /// Whether the link pins each buffer that it is given, and the pages of each registration.
    pins_pages: bool,
    /// Set under the lock on the worker.
    closed: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// How long a PE may leave a request unanswered before that is reported, once.
    stall: Mutex<Option<Duration>>,
}

impl<M: NodeMemory> Network<M> {
    /// Collective over the job's `pes`.
    pub(crate) fn open(
        node: &Arc<M>,
        pes: &(impl AllGatherExt + ?Sized),
        mut link: Box<dyn Link>,
        stall: Option<Duration>,
    ) -> Result<Arc<Self>> {
        let n_pes = node.placement.n_pes();
        let limits = FlowLimits::for_job(n_pes);
        let rdma_from =
            link.rdma().map_or(usize::MAX, |rdma| if rdma.keeps_words_whole() { 1 } else { 9 });
        let pins_pages = link.rdma().is_some_and(|rdma| rdma.pins_pages());
        let direct_tags = link.direct_tags();
        let needs_doorbell = pes.gather(u8::from(link.wait_fd().is_none())).contains(&1);
        let doorbell = needs_doorbell.then(|| Doorbell::open(pes)).transpose()?;
        let outbox = Outbox::new(link, doorbell, n_pes);
        let alarm = Alarm::new(outbox.wait_fd());
        let alarm = pes.agree(alarm.map_err(|cause| Error::system("watch the network", cause)))?;
        let sleeper = alarm.sleeper.clone();
        let network = Arc::new(Self {
            node: node.clone(),
            limits,
            worker: Worker::new(node.clone(), outbox, Progress::new(alarm), limits).into(),
            contenders: 0.into(),
            is_fenced: false.into(),
            rdma_from,
            direct_tags,
            pins_pages,
            closed: false.into(),
            thread: None.into(),
            stall: stall.into(),
        });
        *lock(&network.thread) = Some(node.expect(progress::spawn(network.clone(), sleeper)));
        Ok(network)
    }

    fn report_stall(&self, pe: usize, waited: Duration) {
        if let Some(stall) = lock(&self.stall).take_if(|stall| waited >= *stall) {
            say(&format!(
                "PE {} has waited for {stall:?} for an answer from PE {pe}, which may be stopped \
                 or out of reach. The job goes on; SYMHEAP_STALL_SECONDS=0 turns this report off.",
                self.node.placement.my_pe()
            ));
        }
    }

    fn is_contended(&self) -> bool {
        self.contenders.load(Relaxed) > 0
    }

    /// Waits for the acknowledgements for the operations of `groups`, or for everything, to `only`
    /// or to all.
    fn complete(&self, groups: Option<u64>, only: Option<usize>) {
        let Some(mut worker) = self.open_worker() else { return };
        for (pe, end) in worker.request_ack(groups, only) {
            worker.wait(Some(pe), |e| e.origin.endpoint(pe).has_completed(end));
        }
        // Another PE's quiet must not wait for this one to come back to the library.
        worker.outbox.send_urgent_acks();
    }

    /// Waits until all that this PE has issued or sent so far has arrived.
    pub(crate) fn flush(&self) {
        self.complete(None, None);
    }

    /// Collective, after the last operation. It serves requests until every PE is here. No PE comes
    /// with a packet in flight, so none is left afterwards. A second call does nothing.
    pub(crate) fn close(&self) {
        let Some(thread) = lock(&self.thread).take() else { return };
        self.complete(None, None);
        let (mut worker, mut sends) = (self.worker(), Vec::new());
        for (to, mut received) in std::mem::take(&mut worker.closing) {
            // SAFETY: the message is empty.
            sends.push(unsafe {
                worker.outbox.link.begin(to, Direction::Send(Tag::Close), link::bytes(&(), 0))
            });
            worker.outbox.with_doorbell(|doorbell| doorbell.ring(to));
            worker.wait(None, |worker| worker.outbox.link.is_done(&mut received));
        }
        worker.poll();
        if let Some(mismatch) = worker.target.matcher.untaken(self.node.placement.my_pe()) {
            self.node.end(1, Some(&mismatch));
        }
        // The link would go on using a bulk transfer's buffer, and no quiet would wait for that any
        // more.
        if worker.origin.has_bulk_in_flight() || worker.origin.is_waiting() {
            self.node.fail("a thread began an operation on another node while the job finished");
        }
        self.closed.store(true, Relaxed);
        worker.progress.alarm.wake_by(Instant::now());
        drop(worker);
        _ = thread.join();
        lock(&self.worker).outbox.close(sends);
    }
}
