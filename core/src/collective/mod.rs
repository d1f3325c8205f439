//! Collectives, as free functions over a `Task`: one member's call of one collective on a team.
//!
//! All are built from two steps: the node barrier, in which the members on one node pass each other up
//! to one mailbox slot of data, and messages between the nodes' leaders (`internode`). A leader is
//! the first member on its node.
//!
//! Each mailbox entry and message has a digest of the call's `Signature`, so a mismatch is a message and not a
//! hang (`mismatch`). Data that fits in a slot travels with the barrier. Larger data is read in place if it is
//! symmetric, and goes through scratch memory a chunk at a time if not (`staging`, `exchange`). When a call
//! returns, its buffers are the caller's again. Only a broadcast may return before all members have called it.
//!
//! A new collective is a file here with its algorithm, a `CollectiveKind`, and a case in
//! `ops/collective.rs`, which checks its arguments. The spec then names it for the front ends.

mod alltoall;
mod broadcast;
mod collect;
mod elements;
mod exchange;
mod internode;
mod mismatch;
mod on_gpus;
mod operands;
mod reduce;
mod reduction;
mod scan;
mod signature;
mod small;
mod staging;
mod task;

pub(crate) use alltoall::{alltoall, alltoallv};
pub(crate) use broadcast::broadcast;
pub(crate) use collect::{collect, fcollect};
pub(crate) use operands::Operands;
pub(crate) use reduce::{reduce, reduce_scatter};
pub use reduction::Reduction;
pub(crate) use scan::scan;
pub use signature::ElementType;
pub(crate) use signature::{CollectiveKind, Signature};
pub(crate) use small::{all_equal, barrier, max};
pub(crate) use task::Task;
