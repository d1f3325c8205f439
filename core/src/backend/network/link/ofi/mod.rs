//! The link over libfabric: tagged messages and RDMA on one reliable, unconnected endpoint.
//!
//! It asks a provider for no order at all ([`sequence`]), and follows whichever rules on registration
//! that has ([`objects`]). An operation that a provider has no room for is tried again at the next
//! poll, behind earlier ones to the same PE only.

mod library;
mod objects;
mod provider;
mod request;
mod sequence;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use library::sys::{self, fi_addr_t, fi_cq_tagged_entry, fid_mr};
use library::{Owned, call, describe, text};
use objects::FabricObjects;
pub(crate) use provider::Provider;
use request::FabricRequest;
use sequence::{MessageNumbers, Resequencer};

use super::{Direction, HEAD, Link, LinkRequest, Rdma, RemoteAddress, Tag, bytes};
use crate::base::{AllGatherExt, Error, Result, error, system};
use crate::memory::CHUNK_SIZE;

const POSTED_RECEIVES: usize = 32;

/// Entries of the completion queue. verbs cannot tell when that overflows, so fewer operations than
/// this are posted at a time.
const QUEUE_SIZE: usize = 16 << 10;

/// How long the last messages may take. Their target may close its end before it has confirmed them.
const CLOSING_TIME: Duration = Duration::from_secs(5);
const CLOSING_RETRIES: u8 = 4;

/// A packet that has arrived.
enum Arrival {
    /// In the buffer of this receive, with this many words.
    Received(*mut FabricRequest, usize),
    /// In a copy, so that early packets cannot take up every receive.
    Copied(Box<[usize]>),
}

struct OfiLink {
    /// Not dropped unless the link is closed, like `receives`: the provider may still use them.
    objects: ManuallyDrop<FabricObjects>,
    me: usize,
    /// By PE.
    peers: Box<[fi_addr_t]>,
    /// By their first address.
    regions: ManuallyDrop<HashMap<usize, Owned<fid_mr>>>,
    /// Those for packets, which own their buffers.
    receives: Vec<*mut FabricRequest>,
    sent: MessageNumbers,
    received: MessageNumbers,
    arrivals: Resequencer<Arrival>,
    /// The packet that was given out last.
    lent: Option<Arrival>,
    /// By PE, what the provider has had no room for.
    unposted: BTreeMap<usize, VecDeque<*mut FabricRequest>>,
    posted: usize,
    failure: Option<Error>,
    is_closing: bool,
    is_hardware: bool,
    /// Whether both ends move the [`HEAD`] of a collective's segment last, for the sake of TCP's copy.
    sends_head_last: bool,
    keeps_words_whole: bool,
    /// The bytes that other PEs' keys may pin. The rest of `ulimit -l` is for buffers in flight.
    may_pin: usize,
    inject_size: usize,
    longest_message: usize,
}

// SAFETY: under `FI_THREAD_DOMAIN` any thread may call, one at a time.
unsafe impl Send for OfiLink {}

impl OfiLink {
    /// Collective over the job's PEs. `me` is known by this PE's own name among theirs.
    fn open(
        provider: &Provider,
        pes: &(impl AllGatherExt + ?Sized),
        packet: usize,
    ) -> Result<Self> {
        let opened =
            FabricObjects::open(provider).and_then(|objects| Ok((objects.name()?, objects)));
        let (name, objects) = pes.agree(opened)?;
        let names = pes.gather_varying(&name);
        let peers: Box<[_]> =
            pes.agree(names.iter().map(|name| objects.add_peer(name)).collect())?;
        let mut same = (0..names.len()).filter(|&pe| names[pe] == name);
        let me = same.next().filter(|_| same.next().is_none());
        let me = pes.agree(me.ok_or_else(|| error!(Launch, "two PEs have the same address")))?;
        // SAFETY: the provider's description has all its attributes.
        let (tx, rx, endpoint) = unsafe {
            let info = &*provider.info;
            (&*info.tx_attr, &*info.rx_attr, &*info.ep_attr)
        };
        let mut link = Self {
            objects: ManuallyDrop::new(objects),
            me,
            regions: ManuallyDrop::default(),
            receives: Vec::new(),
            sent: MessageNumbers::new(peers.len()),
            received: MessageNumbers::new(peers.len()),
            arrivals: Resequencer::new(peers.len()),
            peers,
            lent: None,
            unposted: BTreeMap::new(),
            posted: 0,
            failure: None,
            is_closing: false,
            is_hardware: provider.is_hardware(),
            sends_head_last: false,
            keeps_words_whole: provider.keeps_words_whole(),
            may_pin: system::lockable_memory() / 2,
            inject_size: tx.inject_size,
            longest_message: endpoint.max_msg_size.min(1 << 30),
        };
        let can_split = !link.pins_pages() && tx.iov_limit.min(rx.iov_limit) > 1;
        link.sends_head_last = !pes.gather(u8::from(can_split)).contains(&0);
        for _ in 0..POSTED_RECEIVES {
            let words =
                Box::into_raw(vec![0_usize; packet / size_of::<usize>()].into_boxed_slice());
            let buffer = bytes(words.cast::<usize>(), packet);
            // SAFETY: the buffer is freed only once the endpoint is closed.
            let receive = unsafe { link.submit(me, Direction::Receive(Tag::Packet), 0, buffer) };
            link.receives.push(receive);
        }
        pes.agree(link.failure.take().map_or(Ok(link), Err))
    }

    /// # Safety
    /// As for [`Link::begin`].
    unsafe fn submit(
        &mut self,
        pe: usize,
        way: Direction,
        tag: u64,
        data: *mut [u8],
    ) -> *mut FabricRequest {
        let mut request = FabricRequest::new(pe, way, tag, data);
        let is_segment =
            matches!(way, Direction::Send(Tag::Message(_)) | Direction::Receive(Tag::Message(_)));
        if is_segment && self.sends_head_last && data.len() > HEAD {
            request.head = HEAD;
        }
        if self.objects.demands(sys::FI_MR_LOCAL) && !data.is_empty() {
            // SAFETY: the caller vouches for the data as long as the request lasts.
            match unsafe { self.objects.register(data, request.access()) } {
                Ok(region) => request.region = Some(region),
                Err(cause) => self.fail(
                    pe,
                    format_args!("{cause}; raise the limit on locked memory (ulimit -l)"),
                ),
            }
        }
        let request = Box::into_raw(Box::new(request));
        self.post(pe, request);
        request
    }

    fn post(&mut self, pe: usize, request: *mut FabricRequest) {
        if self.failure.is_none()
            && (self.unposted.contains_key(&pe) || !self.try_post(pe, request))
        {
            self.unposted.entry(pe).or_default().push_back(request);
        }
    }

    /// Says whether the provider has had room.
    fn try_post(&mut self, pe: usize, request: *mut FabricRequest) -> bool {
        // SAFETY: a request lives until it is done, and nothing else uses it before it is posted.
        let post =
            || unsafe { FabricRequest::post(request, self.objects.endpoint.0, self.peers[pe]) };
        // Receives for packets always have room, or a full queue could wait for them.
        let has_room = self.posted + POSTED_RECEIVES < QUEUE_SIZE || pe == self.me;
        let is_posted = has_room && self.accept(pe, post());
        self.posted += usize::from(is_posted);
        is_posted
    }

    /// Whether a call that gave `code` needs no second try.
    fn accept(&mut self, pe: usize, code: isize) -> bool {
        let is_full = code == -(sys::FI_EAGAIN as isize);
        if code < 0 && !is_full {
            self.fail(pe, describe(code as _));
        }
        !is_full
    }

    fn fail(&mut self, pe: usize, cause: impl std::fmt::Display) {
        let peer = if pe == self.me { "another node".into() } else { format!("PE {pe}") };
        self.failure
            .get_or_insert_with(|| error!(System, "the link to {peer} has failed: {cause}"));
    }

    fn complete(&mut self, entry: &fi_cq_tagged_entry) {
        let request = entry.op_context.cast::<FabricRequest>();
        self.posted -= 1;
        // SAFETY: the context is a request that was posted, and that the provider is now done with.
        let FabricRequest { way, data, is_done, region, .. } = unsafe { &mut *request };
        if !matches!(way, Direction::Receive(Tag::Packet)) {
            (*is_done, *region) = (true, None);
            return;
        }
        let (start, len) = (data.cast::<usize>(), entry.len.min(data.len()) / size_of::<usize>());
        let mut is_copied = false;
        self.arrivals.add(entry.tag, |is_early| {
            is_copied = is_early;
            // SAFETY: the buffer is aligned, and has that many words.
            let copy = || Arrival::Copied(unsafe { std::slice::from_raw_parts(start, len) }.into());
            if is_early { copy() } else { Arrival::Received(request, len) }
        });
        if is_copied {
            self.post(self.me, request);
        }
    }

    #[cold]
    fn read_error(&mut self) {
        let (queue, mut entry) = (self.objects.queue.0, sys::fi_cq_err_entry::default());
        // SAFETY: the entry is valid, and its context is null or a request that was posted.
        unsafe {
            if call!(queue, ops => readerr(&mut entry, 0)) != 1 {
                return;
            }
            let request = entry.op_context.cast::<FabricRequest>().as_mut();
            let pe = request.as_ref().map_or(self.me, |request| request.pe);
            if self.is_closing
                && request.as_ref().is_none_or(|it| matches!(it.way, Direction::Send(_)))
            {
                let Some(request) = request else { return };
                self.posted -= 1;
                // Either the target has gone, which it does only once it has all that it waited for, or
                // two PEs have connected to each other at once, which libfabric 1.17 can fail both for.
                if request.retries < CLOSING_RETRIES
                    && matches!(request.way, Direction::Send(Tag::Close))
                {
                    request.retries += 1;
                    return self.post(pe, request);
                }
                request.is_done = true;
                return;
            }
            let detail =
                call!(queue, ops => strerror(entry.prov_errno, entry.err_data, null_mut(), 0));
            self.fail(pe, format_args!("{} ({})", describe(entry.err), text(detail)));
        }
    }
}

impl Link for OfiLink {
    fn longest_message(&self) -> usize {
        self.longest_message
    }

    unsafe fn begin(&mut self, pe: usize, way: Direction, data: *mut [u8]) -> LinkRequest {
        self.is_closing |= matches!(way, Direction::Send(Tag::Close));
        let tag = match way {
            Direction::Send(kind) => self.sent.next_tag(pe, kind, self.me),
            Direction::Receive(kind) => self.received.next_tag(pe, kind, pe),
            Direction::Write(_) | Direction::Read(_) => 0,
        };
        // SAFETY: the caller vouches for the data.
        unsafe {
            if matches!(way, Direction::Send(Tag::Packet)) && data.len() <= self.inject_size {
                let (endpoint, peer) = (self.objects.endpoint.0, self.peers[pe]);
                let code = call!(endpoint, tagged => inject(data.cast(), data.len(), peer, tag));
                if self.accept(pe, code) {
                    return LinkRequest(0);
                }
            }
            LinkRequest(self.submit(pe, way, tag, data).expose_provenance())
        }
    }

    fn progress(&mut self) -> Result<bool> {
        if !self.arrivals.ready.is_empty() {
            return Ok(false);
        }
        // Posting only now keeps that call off the path from a request to its response.
        if let Some(Arrival::Received(receive, _)) = self.lent.take() {
            self.post(self.me, receive);
        }
        let mut entries = [MaybeUninit::<fi_cq_tagged_entry>::uninit(); 16];
        // SAFETY: the array has room for that many entries of the queue's format.
        let count = unsafe {
            call!(self.objects.queue.0, ops => read(entries.as_mut_ptr().cast(), entries.len()))
        };
        match usize::try_from(count) {
            // SAFETY: the provider has written that many.
            Ok(count) => entries[..count]
                .iter()
                .for_each(|it| self.complete(unsafe { it.assume_init_ref() })),
            Err(_) if count == -(sys::FI_EAVAIL as isize) => self.read_error(),
            Err(_) => _ = self.accept(self.me, count),
        }
        if !self.unposted.is_empty() {
            let mut unposted = std::mem::take(&mut self.unposted);
            unposted.retain(|&pe, queue| {
                while queue.pop_front_if(|&mut request| self.try_post(pe, request)).is_some() {}
                !queue.is_empty()
            });
            self.unposted = unposted;
        }
        self.failure.clone().map_or(Ok(count > 0), Err)
    }

    fn is_done(&mut self, request: &mut LinkRequest) -> bool {
        let posted = std::ptr::with_exposed_provenance_mut::<FabricRequest>(request.0);
        // SAFETY: the word is zero or the address of a request, which is freed here alone.
        unsafe {
            if request.0 != 0 && (*posted).is_done {
                drop(Box::from_raw(posted));
                request.0 = 0;
            }
        }
        request.0 == 0
    }

    fn next_packet(&mut self) -> Option<(usize, *const [usize])> {
        let (sender, arrival) = self.arrivals.ready.pop_front()?;
        if let Some(Arrival::Received(receive, _)) = self.lent.take() {
            self.post(self.me, receive);
        }
        Some(match self.lent.insert(arrival) {
            // SAFETY: a receive for packets lives as long as the link.
            &mut Arrival::Received(receive, len) => unsafe {
                (sender, std::ptr::slice_from_raw_parts((*receive).data.cast(), len))
            },
            Arrival::Copied(words) => (sender, &raw const **words),
        })
    }

    fn wait_fd(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the descriptor lives as long as the queue.
        self.objects.wait_fd.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
    }

    fn may_sleep(&mut self) -> bool {
        let (fabric, mut queue) = (self.objects.fabric.0, self.objects.queue.fid());
        // SAFETY: the queue has a descriptor.
        let is_armed = |_| unsafe { call!(fabric, ops => trywait(&mut queue, 1)) } == 0;
        let is_idle = self.arrivals.ready.is_empty() && self.unposted.is_empty();
        is_idle && self.failure.is_none() && self.objects.wait_fd.is_none_or(is_armed)
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        Some(self)
    }

    fn close(&mut self, mut last: Vec<LinkRequest>) {
        let deadline = Instant::now() + CLOSING_TIME;
        while !last.is_empty() && Instant::now() < deadline && self.progress().is_ok() {
            while self.next_packet().is_some() {}
            last.retain_mut(|request| !self.is_done(request));
            std::thread::yield_now();
        }
        self.regions.clear();
        // SAFETY: this is the last call, and the provider is done with a buffer once the endpoint is
        // closed.
        unsafe {
            // A region that is bound to the endpoint must be closed before it, and any other after.
            if self.objects.demands(sys::FI_MR_ENDPOINT) {
                self.receives.iter().for_each(|&receive| (*receive).region = None);
            }
            if self.objects.endpoint.close() {
                for receive in self.receives.drain(..).map(|receive| Box::from_raw(receive)) {
                    let (data, len) = (receive.data, receive.data.len() / size_of::<usize>());
                    drop(receive);
                    drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(
                        data.cast::<usize>(),
                        len,
                    )));
                }
                ManuallyDrop::drop(&mut self.objects);
            }
        }
    }
}

impl Rdma for OfiLink {
    fn keeps_words_whole(&self) -> bool {
        self.keeps_words_whole
    }

    fn pins_pages(&self) -> bool {
        self.is_hardware || self.objects.demands(sys::FI_MR_ALLOCATED)
    }

    /// The provider's cache keeps the registration for the operation that follows.
    unsafe fn can_pin(&mut self, buffer: *mut [u8]) -> bool {
        // SAFETY: the region is closed at once.
        buffer.len() <= self.may_pin / 2
            && unsafe { self.objects.register(buffer, sys::FI_READ | sys::FI_WRITE) }.is_ok()
    }

    unsafe fn register(&mut self, memory: *mut [u8]) -> Option<RemoteAddress> {
        if self.pins_pages() && (self.regions.len() + 1) * CHUNK_SIZE > self.may_pin {
            return None;
        }
        // SAFETY: the caller vouches for the memory, and a region that is open has a key.
        let (key, region) = unsafe {
            let region =
                self.objects.register(memory, sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE).ok()?;
            ((*region.0).key, region)
        };
        self.regions.insert(memory.addr(), region);
        let address = if self.objects.demands(sys::FI_MR_VIRT_ADDR) { memory.addr() } else { 0 };
        Some(RemoteAddress { address: address as u64, key })
    }

    fn deregister(&mut self, start: *mut u8) {
        self.regions.remove(&start.addr());
    }
}
