//! The job: its PEs, how they start and how they end.

mod placement;

pub use placement::Placement;
