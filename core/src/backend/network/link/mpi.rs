//! The link over MPI's two-sided calls. It needs `MPI_THREAD_MULTIPLE`, and MPI ends the job over
//! an error.
//!
//! Packets arrive in a ring of receives. MPI fills those in the order in which they were posted, so
//! taking them in that order keeps each sender's packets in order.

use std::ffi::c_int;
use std::mem::{ManuallyDrop, MaybeUninit};

use mpi::ffi::{self, MPI_Request, MPI_Status, RSMPI_UINT8_T};
use mpi::raw::AsRaw;
use mpi::topology::{Communicator, SimpleCommunicator};

use super::{Direction, Link, LinkRequest, Tag, bytes};

const POSTED_RECEIVES: usize = 8;

pub(crate) struct MpiLink {
    /// Its own. Freeing that is collective, so only [`Link::close`] does.
    communicator: ManuallyDrop<SimpleCommunicator>,
    /// Not dropped while MPI may write to it.
    ring: ManuallyDrop<Vec<(Vec<usize>, LinkRequest)>>,
    next: usize,
    /// Whether the buffer before `next` has been given out, and is yet to be posted again.
    is_lent: bool,
    direct_tags: u32,
}

// SAFETY: under `MPI_THREAD_MULTIPLE` any thread may use a handle.
unsafe impl Send for MpiLink {}

impl MpiLink {
    /// Collective over `communicator`, whose ranks are the PEs. Packets have up to `packet` bytes.
    pub(crate) fn open(communicator: &impl Communicator, packet: usize) -> Self {
        let communicator = ManuallyDrop::new(communicator.duplicate());
        // SAFETY: both handles are valid. The duplicate has inherited the application's handler.
        unsafe { ffi::MPI_Comm_set_errhandler(communicator.as_raw(), ffi::RSMPI_ERRORS_ARE_FATAL) };
        let buffer = |_| (vec![0; packet / size_of::<usize>()], LinkRequest(0));
        let ring = ManuallyDrop::new((0..POSTED_RECEIVES).map(buffer).collect());
        let direct_tags = largest_tag() - Tag::Direct(0).index() as u32;
        let mut link = Self { communicator, ring, next: 0, is_lent: false, direct_tags };
        (0..POSTED_RECEIVES).for_each(|index| link.post(index));
        link
    }

    fn post(&mut self, index: usize) {
        let words = &mut self.ring[index].0[..];
        let (buffer, way) = (bytes(words.as_mut_ptr(), size_of_val(words)), Direction::Receive);
        // SAFETY: the words are left alone until their request is done or cancelled.
        self.ring[index].1 = unsafe { self.start(ffi::RSMPI_ANY_SOURCE, way(Tag::Packet), buffer) };
    }

    unsafe fn start(&self, rank: c_int, way: Direction, data: *mut [u8]) -> LinkRequest {
        let (mut request, comm) = (LinkRequest(0), self.communicator.as_raw());
        let (count, data, out) = (data.len() as c_int, data.cast(), handle(&mut request));
        // SAFETY: the caller vouches for the data.
        unsafe {
            let byte = RSMPI_UINT8_T;
            match way {
                Direction::Send(tag) => {
                    ffi::PMPI_Isend(data, count, byte, rank, tag.index() as _, comm, out)
                }
                Direction::Receive(tag) => {
                    ffi::PMPI_Irecv(data, count, byte, rank, tag.index() as _, comm, out)
                }
                Direction::Write(_) | Direction::Read(_) => unreachable!("it has no RDMA"),
            }
        };
        request
    }
}

/// It is the same on all ranks, and at least 32,767.
fn largest_tag() -> u32 {
    let (mut value, mut is_set) = (std::ptr::null::<c_int>(), 0);
    // SAFETY: the world has this attribute, and gives a pointer to its integer.
    unsafe {
        let (world, key) = (ffi::RSMPI_COMM_WORLD, ffi::MPI_TAG_UB as c_int);
        ffi::MPI_Comm_get_attr(world, key, (&raw mut value).cast(), &raw mut is_set);
        *value as u32
    }
}

/// MPI's handle, which is a pointer or an integer, lies in the request's word.
fn handle(request: &mut LinkRequest) -> *mut MPI_Request {
    const { assert!(size_of::<MPI_Request>() <= size_of::<usize>()) };
    (&raw mut request.0).cast()
}

fn test(request: &mut LinkRequest) -> Option<MPI_Status> {
    let (mut done, mut status) = (0, MaybeUninit::zeroed());
    // SAFETY: the request is active or null, and a status is a few integers.
    unsafe {
        ffi::PMPI_Test(handle(request), &raw mut done, status.as_mut_ptr());
        (done != 0).then(|| status.assume_init())
    }
}

impl Link for MpiLink {
    /// MPI counts in `int`.
    fn longest_message(&self) -> usize {
        1 << 30
    }

    fn direct_tags(&self) -> u32 {
        self.direct_tags
    }

    unsafe fn begin(&mut self, pe: usize, way: Direction, data: *mut [u8]) -> LinkRequest {
        // SAFETY: the caller vouches for the data.
        unsafe { self.start(pe as c_int, way, data) }
    }

    fn is_done(&mut self, request: &mut LinkRequest) -> bool {
        test(request).is_some()
    }

    fn next_packet(&mut self) -> Option<(usize, *const [usize])> {
        // Posting only now keeps that call off the path from a request to its response.
        if std::mem::take(&mut self.is_lent) {
            self.post((self.next + POSTED_RECEIVES - 1) % POSTED_RECEIVES);
        }
        let (words, request) = &mut self.ring[self.next];
        let (status, mut len) = (test(request)?, 0);
        // SAFETY: the status is that of a receive of this type.
        unsafe { ffi::MPI_Get_count(&raw const status, RSMPI_UINT8_T, &raw mut len) };
        (self.next, self.is_lent) = ((self.next + 1) % POSTED_RECEIVES, true);
        Some((status.MPI_SOURCE as usize, &words[..len as usize / size_of::<usize>()]))
    }

    /// Open MPI may report a message only at the test after the one that has read it.
    fn may_sleep(&mut self) -> bool {
        let (request, mut done) = (handle(&mut self.ring[self.next].1), 0);
        // SAFETY: the request is active, and this call leaves it so.
        unsafe { ffi::MPI_Request_get_status(*request, &raw mut done, ffi::RSMPI_STATUS_IGNORE) };
        done == 0
    }

    fn close(&mut self, last: Vec<LinkRequest>) {
        last.into_iter().for_each(|mut request| while test(&mut request).is_none() {});
        // SAFETY: waiting for a cancelled receive is local, and this is the last call.
        unsafe {
            for (_words, mut request) in self.ring.drain(..) {
                if test(&mut request).is_none() {
                    ffi::MPI_Cancel(handle(&mut request));
                    ffi::PMPI_Wait(handle(&mut request), ffi::RSMPI_STATUS_IGNORE);
                }
            }
            ManuallyDrop::drop(&mut self.communicator);
        }
    }
}
