//! The GPU back end. It knows addresses, streams and the PEs of one node, and returns its errors.
//!
//! The folders are layers, in alphabetical order. Each uses only those before it.
//!
//! | Folder | Job |
//! |---|---|
//! | [`api`] | CUDA and HIP behind one trait |
//! | [`device`] | One GPU: its memory, the built-in kernels, and how to enqueue work on a stream |
//! | [`host`] | The operations that the host issues on device memory, and their completion |
//! | [`peers`] | What the GPUs of a node share: barriers, atomicity domains, the kernels' view of the job |
//! | [`proxy`] | The queues through which kernels and streams reach other nodes |
//! | [`user`] | The program's own streams, graphs and modules |
//!
//! `include/` is the device library, which the program's kernels call. The built-in kernels use its
//! arithmetic and its atomics.

mod api;
mod device;
mod host;
mod peers;
mod proxy;
mod user;

pub use api::LaunchShape;
pub(crate) use api::{RawHandle, failure};
pub(crate) use device::DeviceTransfer;
pub use device::HEADERS;
pub(crate) use host::{GpuClient, LocalGpu};
pub(crate) use peers::{Extent, GpuTeam, NodeTopology, Peers, ReducePlan, TeamSlot, TeamTable};
pub use peers::{FindState, add_kernels, remove_kernels};
pub(crate) use proxy::{
    HeapAddress, KernelBuffer, KernelCollective, KernelQueue, KernelQueueReader, KernelRequest,
    ProxyCollective, StreamQueue,
};
pub use user::{GraphExec, PinnedBuffer, compile_for};
pub(crate) use user::{StreamTracker, UserStream};
