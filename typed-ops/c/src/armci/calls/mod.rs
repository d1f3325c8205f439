//! The functions behind ARMCI's exports, one module for each group of calls.

pub(super) mod atomic;
pub(super) mod collective;
pub(super) mod domain;
pub(super) mod handle;
pub(super) mod local_buffer;
pub(super) mod message;
pub(super) mod setup;
pub(super) mod transfer;
pub(super) mod vector;
