//! Symmetric memory: how it is mapped, addressed, copied and updated. It knows nothing of jobs.
//!
//! A [`SegmentId`] names a kind of memory, of which every PE has one part. A [`Region`] is a range of a
//! segment on each PE, and an [`Addr`] is a region and an offset. A region has one window for each PE,
//! which is open if this processor can load and store that PE's part.

mod accumulate;
mod address;
mod atomic;
mod blocks;
pub mod copy;
mod executable;
mod file_server;
pub(crate) mod fork;
mod free_list;
mod gate;
mod host_segment;
mod local_access;
mod mapping;
mod numa;
mod ordering;
mod pattern;
mod placement;
mod prefetch;
mod process_memory;
pub(crate) mod processor;
mod region;
mod segment;
mod snapshot;
mod statics;
mod transfer;
mod walk;

pub(crate) use accumulate::{AccumulateGuard, AccumulateLock, accumulate_around, accumulate_word};
pub use address::Addr;
pub(crate) use address::Place;
pub use atomic::{Atomic, AtomicOp};
pub(crate) use blocks::{CHUNK_SIZE, GIVE_BACK, GPU_PAGE, GRANULE, alignment, take_range};
pub use executable::Executable;
pub(crate) use file_server::{FileServer, FileTicket};
pub(crate) use free_list::FreeList;
pub use gate::AtomicGate;
pub(crate) use gate::{WORD_GROUPS, word_group};
pub(crate) use host_segment::{host_segment, host_segment_len, share_file};
pub(crate) use local_access::OwnAccessObserver;
pub(crate) use mapping::{FileKey, Mapping, SharedFile};
pub use pattern::{Dim, Grid, GridError, MAX_DIMS, Pattern, highest};
pub use placement::Placement;
pub(crate) use process_memory::ProcessAddress;
pub use processor::prefetch;
pub use region::Region;
pub(crate) use region::describe_overrun;
pub use segment::SegmentId;
pub(crate) use segment::{DeviceAccess, Segment};
pub use statics::share_statics;
pub(crate) use statics::statics_segment;
pub use transfer::{Action, Completion, Local, Reply, Transfer};
