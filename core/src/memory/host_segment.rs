//! Makes segments in host memory. All PEs of the job call these together, and get the same error.

use std::os::fd::AsFd;
use std::sync::Arc;

use bytemuck::Zeroable;

use super::{
    FileKey, FileServer, FileTicket, Placement, Segment, SegmentId, SharedFile, alignment, numa,
};
use crate::base::{AllGatherExt, Error, Result};

/// Where every PE maps its node's arena, far from what Linux and the sanitizers use, so that a
/// pointer into it means the same to all: ARMCI programs pass them from rank to rank.
const ARENA_ADDRESS: usize = 0x2000_0000_0000;

/// The length of the file that holds a host segment of `size` bytes for each of `pes` PEs.
pub(crate) fn host_segment_len(size: usize, pes: usize) -> usize {
    size.next_multiple_of(alignment(SegmentId::Host, size)).saturating_mul(pes)
}

/// A sparse segment of at least `size` bytes for each PE, in one file for the node.
pub(crate) fn host_segment(
    exchange: &(impl AllGatherExt + ?Sized),
    placement: &Placement,
    id: SegmentId,
    size: usize,
) -> Result<Segment> {
    let size = size.max(1).next_multiple_of(rustix::param::page_size());
    let (align, local_pes) = (alignment(id, size), placement.local_pes().len());
    let file = || SharedFile::create("symheap-heap", host_segment_len(size, local_pes));
    let wish = if id == SegmentId::Arena { ARENA_ADDRESS } else { 0 };
    let mapping = share_file(exchange, placement, file, |file| file.map_near(wish, align))?;
    let base = |local_rank| mapping.base().wrapping_add(local_rank * (mapping.len() / local_pes));
    numa::prefer_own_domain(base(placement.my_local_rank()), size);
    // Most jobs touch little of their scratch memory.
    if id != SegmentId::Scratch {
        numa::prefer_huge_pages(&mapping);
    }
    let segment = Segment::new(id, size, (0..local_pes).map(base).collect(), Box::new(()));
    Ok(Segment { sparse: Some(Arc::new(mapping)), ..segment })
}

/// Has each node's first PE make a file, and all PEs of the node `open` it. All PEs of the job get
/// the same error, if any has one.
pub(crate) fn share_file<T>(
    exchange: &(impl AllGatherExt + ?Sized),
    placement: &Placement,
    create: impl FnOnce() -> Result<SharedFile>,
    open: impl FnOnce(SharedFile) -> Result<T>,
) -> Result<T> {
    let (first, is_first) = (&placement.local_pes()[..1], placement.my_local_rank() == 0);
    let own = is_first.then(create).transpose();
    let offered = own.as_ref().ok().and_then(Option::as_ref);
    let theirs = open_files_of(exchange, offered, if is_first { &[] } else { first });
    // If the first PE failed, the others fail too; but its error comes first.
    let file = own.and_then(|own| own.map_or_else(|| Ok(theirs?.remove(0)), Ok));
    exchange.agree(file.and_then(open))
}

/// Offers the `own` file, if there is one, and opens those of the world `pes`, which are on this node.
pub(super) fn open_files_of(
    exchange: &(impl AllGatherExt + ?Sized),
    own: Option<&SharedFile>,
    pes: &[usize],
) -> Result<Vec<SharedFile>> {
    let keys = exchange.gather(own.map_or(FileKey::zeroed(), SharedFile::key));
    let files: Result<_> = pes.iter().map(|&pe| SharedFile::open(keys[pe])).collect();
    if !exchange.gather(u8::from(files.is_err())).contains(&1) {
        return files;
    }
    let server = own.map(|own| FileServer::start(own.as_fd())).transpose();
    let ticket = server.iter().flatten().next().map(|server| server.ticket);
    let tickets = exchange.gather(ticket.unwrap_or(FileTicket::zeroed()));
    let files = files.or_else(|_| pes.iter().map(|&pe| SharedFile::fetch(tickets[pe])).collect());
    // Every server runs until all have asked.
    exchange.gather(0_u8);
    server.map_err(|cause| Error::system("offer the job's shared memory", cause)).and(files)
}
