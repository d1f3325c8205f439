//! One operation of libfabric, from before it is posted until its completion has been read.

use super::library::sys::{self, fi_addr_t, fid_ep, fid_mr};
use super::library::{Owned, call};
use super::sequence::ANY_PACKET;
use super::{Direction, RemoteAddress, Tag};

/// Its address is the operation's context.
#[repr(C)]
pub(super) struct FabricRequest {
    /// The provider's to use, under `FI_CONTEXT` or `FI_CONTEXT2`.
    context: sys::fi_context2,
    pub(super) pe: usize,
    pub(super) way: Direction,
    tag: u64,
    pub(super) data: *mut [u8],
    /// So many bytes from its start travel after the rest.
    pub(super) head: usize,
    /// The registration of `data`, under `FI_MR_LOCAL`.
    pub(super) region: Option<Owned<fid_mr>>,
    pub(super) is_done: bool,
    pub(super) retries: u8,
}

impl FabricRequest {
    pub(super) fn new(pe: usize, way: Direction, tag: u64, data: *mut [u8]) -> Self {
        Self {
            context: Default::default(),
            pe,
            way,
            tag,
            data,
            head: 0,
            region: None,
            is_done: false,
            retries: 0,
        }
    }

    /// What a registration of its data must allow.
    pub(super) fn access(&self) -> u64 {
        match self.way {
            Direction::Send(_) => sys::FI_SEND,
            Direction::Receive(_) => sys::FI_RECV,
            Direction::Write(_) => sys::FI_WRITE,
            Direction::Read(_) => sys::FI_READ,
        }
    }

    /// Hands `request` to the provider, and gives its answer.
    ///
    /// # Safety
    /// The request and its data must be valid until its completion has been read.
    pub(super) unsafe fn post(request: *mut Self, endpoint: *mut fid_ep, peer: fi_addr_t) -> isize {
        // SAFETY: the caller vouches for the request. The descriptions need last only for the call.
        unsafe {
            let Self { way, tag, data, head, ref region, .. } = *request;
            let (context, len) = (request.cast(), data.len());
            let buffers = [(data.byte_add(head), len - head), (data, head)]
                .map(|(start, iov_len)| sys::iovec { iov_base: start.cast(), iov_len });
            let mut descriptors =
                [region.as_ref().map_or(std::ptr::null_mut(), |it| (*it.0).mem_desc); 2];
            let (msg_iov, desc) = (buffers.as_ptr(), descriptors.as_mut_ptr());
            let iov_count = usize::from(len > 0) + usize::from(head > 0);
            let message = |addr, ignore| sys::fi_msg_tagged {
                msg_iov,
                desc,
                iov_count,
                addr,
                tag,
                ignore,
                context,
                data: 0,
            };
            let remote =
                |RemoteAddress { address, key }| sys::fi_rma_iov { addr: address, len, key };
            let rdma = |rma_iov| sys::fi_msg_rma {
                msg_iov,
                desc,
                iov_count,
                addr: peer,
                rma_iov,
                rma_iov_count: 1,
                context,
                data: 0,
            };
            let (done, delivered) =
                (sys::FI_COMPLETION, sys::FI_COMPLETION | sys::FI_DELIVERY_COMPLETE);
            match way {
                // The endpoint is closed next, and would take along what had not arrived.
                Direction::Send(Tag::Close) => {
                    call!(endpoint, tagged => sendmsg(&message(peer, 0), delivered))
                }
                Direction::Send(_) => call!(endpoint, tagged => sendmsg(&message(peer, 0), done)),
                Direction::Receive(kind) => {
                    let ignore = if kind == Tag::Packet { ANY_PACKET } else { 0 };
                    // This is `FI_ADDR_UNSPEC`: the tag names the sender.
                    call!(endpoint, tagged => recvmsg(&message(u64::MAX, ignore), done))
                }
                Direction::Write(to) => {
                    call!(endpoint, rma => writemsg(&rdma(&remote(to)), delivered))
                }
                Direction::Read(from) => {
                    call!(endpoint, rma => readmsg(&rdma(&remote(from)), done))
                }
            }
        }
    }
}
