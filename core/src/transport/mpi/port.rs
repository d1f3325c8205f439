//! Every call to MPI that the transport makes. None of them blocks, and an error ends the job.

use std::ffi::c_int;
use std::mem::{ManuallyDrop, MaybeUninit};

use mpi::ffi;
use mpi::raw::AsRaw;
use mpi::topology::{Communicator, SimpleCommunicator};

use super::wire::{WORD, Words};

/// Receives that stand ready for packets. MPI keeps what comes while all are full.
const SLOTS: usize = 8;

/// MPI counts in `int`, so bulk data goes as messages of at most this many bytes.
const LONGEST_MESSAGE: usize = 1 << 30;

/// MPI keeps the messages of one sender and tag in order, which is all the matching there is.
#[derive(Clone, Copy)]
pub(super) enum Tag {
    Packet,
    /// Bulk data on its way from an origin to a target.
    Forth,
    /// Bulk data that a target sends back.
    Back,
}

/// The transport's own communicator. Freeing it is collective, so only [`Self::close`] does.
pub(super) struct Port(ManuallyDrop<SimpleCommunicator>);

// SAFETY: the transport starts only under `MPI_THREAD_MULTIPLE`, where any thread may use a handle.
unsafe impl Send for Port {}

impl Port {
    /// Collective.
    pub(super) fn open(communicator: &impl Communicator) -> Self {
        let own = communicator.duplicate();
        // SAFETY: both handles are valid. The duplicate has inherited the application's handler.
        unsafe { ffi::MPI_Comm_set_errhandler(own.as_raw(), ffi::RSMPI_ERRORS_ARE_FATAL) };
        Self(ManuallyDrop::new(own))
    }

    /// # Safety
    /// `data` must be host memory, valid for `len` bytes until the request is done.
    pub(super) unsafe fn send(&self, pe: usize, tag: Tag, data: *const u8, len: usize) -> Request {
        let (count, pe, comm) = (len as c_int, pe as c_int, self.0.as_raw());
        // SAFETY: the caller vouches for the data.
        Request::begin(|request| unsafe {
            ffi::MPI_Isend(data.cast(), count, ffi::RSMPI_UINT8_T, pe, tag as c_int, comm, request)
        })
    }

    /// # Safety
    /// As for [`Self::send`].
    unsafe fn receive(&self, from: c_int, tag: Tag, data: *mut u8, len: usize) -> Request {
        let (count, tag, comm) = (len as c_int, tag as c_int, self.0.as_raw());
        // SAFETY: the caller vouches for the data.
        Request::begin(|request| unsafe {
            ffi::MPI_Irecv(data.cast(), count, ffi::RSMPI_UINT8_T, from, tag, comm, request)
        })
    }

    /// [`Self::send`], for any length.
    ///
    /// # Safety
    /// As for that.
    pub(super) unsafe fn send_all(&self, pe: usize, tag: Tag, data: *mut u8, len: usize) -> Flow {
        // SAFETY: the caller vouches for the data.
        Flow::of(data, len, |part, len| unsafe { self.send(pe, tag, part, len) })
    }

    /// The other end of [`Self::send_all`].
    ///
    /// # Safety
    /// As for [`Self::send`].
    pub(super) unsafe fn receive_all(
        &self,
        pe: usize,
        tag: Tag,
        data: *mut u8,
        len: usize,
    ) -> Flow {
        // SAFETY: the caller vouches for the data.
        Flow::of(data, len, |part, len| unsafe { self.receive(pe as c_int, tag, part, len) })
    }

    /// Collective. It is done once all PEs have called this.
    pub(super) fn barrier(&self) -> Request {
        // SAFETY: the communicator is valid.
        Request::begin(|request| unsafe { ffi::MPI_Ibarrier(self.0.as_raw(), request) })
    }

    /// Collective.
    pub(super) fn close(self) {
        drop(ManuallyDrop::into_inner(self.0));
    }
}

/// An operation that MPI has in hand.
pub(super) struct Request(ffi::MPI_Request);

// SAFETY: as for `Port`.
unsafe impl Send for Request {}

impl Request {
    fn begin(call: impl FnOnce(*mut ffi::MPI_Request) -> c_int) -> Self {
        // SAFETY: it is a constant.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        call(&raw mut request);
        Self(request)
    }

    /// It may be asked again after it has said yes.
    pub(super) fn is_done(&mut self) -> bool {
        self.test().is_some()
    }

    fn test(&mut self) -> Option<ffi::MPI_Status> {
        let (mut done, mut status) = (0, MaybeUninit::zeroed());
        // SAFETY: the request is active or null, and a status is a few integers.
        unsafe {
            ffi::MPI_Test(&raw mut self.0, &raw mut done, status.as_mut_ptr());
            (done != 0).then(|| status.assume_init())
        }
    }
}

/// The messages of one piece of bulk data.
pub(super) struct Flow(Vec<Request>);

impl Flow {
    fn of(data: *mut u8, len: usize, begin: impl Fn(*mut u8, usize) -> Request) -> Self {
        let part = |at| begin(data.wrapping_add(at), LONGEST_MESSAGE.min(len - at));
        Self((0..len).step_by(LONGEST_MESSAGE).map(part).collect())
    }

    pub(super) fn is_done(&mut self) -> bool {
        while self.0.pop_if(Request::is_done).is_some() {}
        self.0.is_empty()
    }
}

/// A ring of receives for packets from any PE. MPI fills them in the order in which they were
/// posted, so taking them in that order keeps each sender's packets in theirs.
pub(super) struct Inbox {
    /// Not dropped while MPI may write to it.
    slots: ManuallyDrop<Vec<(Words, Request)>>,
    next: usize,
    /// Whether the slot before `next` has been taken, and is yet to be posted again.
    lent: bool,
}

impl Inbox {
    /// For packets of up to `bytes`.
    pub(super) fn new(port: &Port, bytes: usize) -> Self {
        let slot = |_| {
            let mut words = vec![0; bytes / WORD];
            let request = Self::post(port, &mut words);
            (words, request)
        };
        Self { slots: ManuallyDrop::new((0..SLOTS).map(slot).collect()), next: 0, lent: false }
    }

    fn post(port: &Port, words: &mut [usize]) -> Request {
        let (data, len) = (words.as_mut_ptr().cast(), size_of_val(words));
        // SAFETY: a slot's words are left alone until its request is done or cancelled.
        unsafe { port.receive(ffi::RSMPI_ANY_SOURCE, Tag::Packet, data, len) }
    }

    /// The next packet and its sender, if it has come.
    pub(super) fn take(&mut self, port: &Port) -> Option<(usize, &[usize])> {
        // Posting only now keeps that call off the path from a request to its answer.
        if std::mem::take(&mut self.lent) {
            let (words, request) = &mut self.slots[(self.next + SLOTS - 1) % SLOTS];
            *request = Self::post(port, words);
        }
        let (words, request) = &mut self.slots[self.next];
        let (status, mut bytes) = (request.test()?, 0);
        // SAFETY: the status is that of a receive of this type.
        unsafe { ffi::MPI_Get_count(&raw const status, ffi::RSMPI_UINT8_T, &raw mut bytes) };
        (self.next, self.lent) = ((self.next + 1) % SLOTS, true);
        Some((status.MPI_SOURCE as usize, &words[..bytes as usize / WORD]))
    }

    /// Withdraws the receives, once no more packets can come.
    pub(super) fn close(self) {
        for (_words, mut request) in ManuallyDrop::into_inner(self.slots) {
            if !request.is_done() {
                // SAFETY: the request is active, and waiting for a cancelled one is local.
                unsafe {
                    ffi::MPI_Cancel(&raw mut request.0);
                    ffi::MPI_Wait(&raw mut request.0, ffi::RSMPI_STATUS_IGNORE);
                }
            }
        }
    }
}
