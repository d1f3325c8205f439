//! The entry of every front end. Calls are checked here, once, and a mistake comes back as a
//! [`Misuse`](crate::base::Misuse). This layer knows nothing of Rust's or C's interface.
//!
//! A one-sided call on a [`Context`] first tries the fast path ([`Direct`]). Anything else becomes an
//! [`Operation`] and passes through [`Context::issue`]. A [`Collective`] passes through
//! [`Collective::run`]. Both take the GPU stream, if there is one. Allocation is in
//! [`heap`](crate::heap).

mod barrier;
mod buffer;
mod collective;
mod context;
mod direct;
pub mod gpu;
mod issue;
mod lock;
mod teams;
mod ticket;
mod wait;

pub use barrier::{access_barrier, barrier, finish, sync};
pub use buffer::{Axis, CallerBuffer, StridedShape, check_indices, check_len, equal_parts};
pub use collective::{Collective, alltoallv, collect};
pub use context::Context;
pub use direct::Direct;
pub use lock::TicketLock;
pub use teams::{split, split_2d, split_strided, team_of};
pub use wait::{Condition, Goal, WaitSet};

pub use crate::backend::network::PendingQuiet;
pub use crate::runtime::Operation;
