//! The functions that the generated methods call. Each turns Python's arguments into the engine's.

pub(crate) mod atomics;
pub(crate) mod collectives;
pub(crate) mod transfers;
pub(crate) mod waits;
