//! The link: the little that the protocol needs of a network library.
//!
//! A link moves tagged messages between host buffers, and keeps those of one sender and tag in
//! order. It may also have [`Rdma`]. It knows nothing of records, windows or symmetric memory. A new
//! link is one more file here that implements [`Link`], a case in `tests.rs`, and one in
//! `init/link.rs`, which chooses it.

#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "ofi")]
mod ofi;
#[cfg(not(feature = "ofi"))]
#[path = "no_ofi.rs"]
mod ofi;
mod tcp;
#[cfg(test)]
mod tests;

use std::os::fd::BorrowedFd;

#[cfg(feature = "mpi")]
pub(crate) use mpi::MpiLink;
pub(crate) use ofi::Provider;
pub(crate) use tcp::TcpLink;

use crate::base::Result;

/// The first bytes of long data that are worth sending apart from the rest.
///
/// TCP copies data to just behind its header at the start of a page. A Zen 3 takes two to three times as long to send
/// what so moves up by a few bytes. That hits the usual large buffer, which begins a page or follows `malloc`'s header.
/// The rest then moves up as it is received, which is slow too unless that is by some hundreds of bytes.
pub(super) const HEAD: usize = 1056;

/// What a message is. A receive matches only its own tag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tag {
    /// It arrives through [`Link::next_packet`], with no receive of the protocol's.
    Packet,
    /// Bulk data from an origin to a target.
    ToTarget,
    /// Bulk data that a target sends back.
    ToOrigin,
    /// The barrier before the link closes.
    Close,
    /// A segment of a collective's message. Its number is below [`Tag::MESSAGES`], and is not used again between the
    /// same two PEs before that segment has arrived.
    Message(u16),
    /// A collective's message that may come before its receive. Its number is below [`Link::direct_tags`].
    Direct(u32),
}

impl Tag {
    pub(super) const MESSAGES: u16 = 4000;

    /// A number for each, which has 12 bits unless it is direct.
    fn index(self) -> usize {
        match self {
            Self::Packet => 0,
            Self::ToTarget => 1,
            Self::ToOrigin => 2,
            Self::Close => 3,
            Self::Message(number) => 4 + usize::from(number),
            Self::Direct(number) => 4 + usize::from(Self::MESSAGES) + number as usize,
        }
    }
}

/// What a link does with a buffer.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "ofi"), allow(dead_code, reason = "only libfabric's link has RDMA"))]
pub(crate) enum Direction {
    Send(Tag),
    /// Receives match in the order of their calls.
    Receive(Tag),
    /// RDMA, which is done once the data is visible at the target. It is ordered with nothing.
    Write(RemoteAddress),
    Read(RemoteAddress),
}

/// A byte of another PE's registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RemoteAddress {
    pub(crate) address: u64,
    pub(crate) key: u64,
}

/// Work in progress, in the link's own encoding.
#[cfg_attr(test, derive(Default))]
pub(crate) struct LinkRequest(usize);

/// Messages to and from the other PEs. One thread at a time calls it, and no call but
/// [`Self::close`] blocks.
pub(crate) trait Link: Send {
    /// The most bytes in one message. It is no less than a registration has.
    fn longest_message(&self) -> usize;

    /// How many of [`Tag::Direct`] it has. That takes a handshake of the link's own: a long message waits at its
    /// sender until it has a receive, and holds up no other meanwhile.
    fn direct_tags(&self) -> u32 {
        0
    }

    /// Begins to move `data` to or from `pe`. Only a link with [`Rdma`] is asked to read or write.
    ///
    /// # Safety
    /// `data` must be host memory, valid until the request is done.
    unsafe fn begin(&mut self, pe: usize, way: Direction, data: *mut [u8]) -> LinkRequest;

    /// Moves work on, unless the calls below do that. Says whether some has been completed.
    fn progress(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Whether `request` is done. It may be asked again afterwards.
    fn is_done(&mut self, request: &mut LinkRequest) -> bool;

    /// A packet that has arrived, and its sender. It is valid until the next call of this method, or
    /// of [`Self::progress`].
    fn next_packet(&mut self) -> Option<(usize, *const [usize])>;

    /// A descriptor that becomes readable when there is work, once [`Self::may_sleep`] has said so.
    fn wait_fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Whether nothing is left that needs polling.
    fn may_sleep(&mut self) -> bool {
        true
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        None
    }

    /// Collective, when every message to this PE has been received. It sees to it that `last`, the
    /// sends that may not be done, arrive. It is the last call.
    fn close(&mut self, last: Vec<LinkRequest>);
}

/// A link's means to let other PEs read and write this one's memory.
pub(crate) trait Rdma {
    /// Whether an aligned word of up to 8 bytes is read and written whole.
    fn keeps_words_whole(&self) -> bool;

    /// Whether a registration holds on to the pages that it found.
    fn pins_pages(&self) -> bool;

    /// Whether `buffer` can be the local side of an operation, on a link that pins pages.
    ///
    /// # Safety
    /// It must be mapped.
    unsafe fn can_pin(&mut self, buffer: *mut [u8]) -> bool;

    /// Gives the address of the first byte, unless the system refuses.
    ///
    /// # Safety
    /// `memory` must stay mapped until it is deregistered, or the link is closed.
    unsafe fn register(&mut self, memory: *mut [u8]) -> Option<RemoteAddress>;

    /// Ends the registration that begins at `start`.
    fn deregister(&mut self, start: *mut u8);
}

/// The messages that carry one buffer of any length.
pub(super) struct BulkTransfer(Vec<LinkRequest>);

impl BulkTransfer {
    /// # Safety
    /// As for [`Link::begin`].
    pub(super) unsafe fn begin(
        link: &mut dyn Link,
        pe: usize,
        way: Direction,
        data: *mut [u8],
    ) -> Self {
        let messages = parts(data, link.longest_message()).filter(|part| !part.is_empty());
        // SAFETY: the caller vouches for the data.
        let begin = |part| unsafe { link.begin(pe, way, part) };
        Self(messages.map(begin).collect())
    }

    pub(super) fn is_done(&mut self, link: &mut dyn Link) -> bool {
        while self.0.pop_if(|request| link.is_done(request)).is_some() {}
        self.0.is_empty()
    }
}

/// The parts of `data`, of at most so many bytes: one at least.
pub(super) fn parts(data: *mut [u8], most: usize) -> impl Iterator<Item = *mut [u8]> {
    let part = move |at| bytes(data.cast::<u8>().wrapping_add(at), most.min(data.len() - at));
    std::iter::successors(Some(0), move |at| Some(at + most).filter(|&at| at < data.len()))
        .map(part)
}

/// The `len` bytes at `start`.
pub(super) fn bytes<T>(start: *const T, len: usize) -> *mut [u8] {
    std::ptr::slice_from_raw_parts_mut(start.cast_mut().cast(), len)
}
