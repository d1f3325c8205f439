//! How kernels and streams hand the host what they want of other nodes. A job on one node has none of this.
//!
//! Kernels write each [`request`] to a ring in pinned memory, the [`kernel_queue`]. A stream's work is known
//! to the host already, so the stream only says when it has got there: see [`stream_queue`]. The thread that
//! reads both, and issues the operations, is in `ops/gpu/proxy`.

mod kernel_queue;
mod request;
mod stream_queue;

pub(crate) use kernel_queue::{KernelQueue, KernelQueueReader};
pub(crate) use request::{
    HeapAddress, KernelBuffer, KernelCollective, KernelRequest, ProxyCollective,
};
pub(crate) use stream_queue::StreamQueue;
