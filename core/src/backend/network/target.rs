//! This PE as the target of operations. It applies each origin's records in their order, with the
//! code that serves the PEs of its own node.
//!
//! Bulk data takes a while to arrive or leave, and its origin's later packets wait for that.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::fence;
use std::time::Instant;

use super::link::{BulkTransfer, Direction, Link, Rdma, Tag, bytes};
use super::matcher::Matcher;
use super::outbox::Outbox;
use super::registration::Registrations;
use super::rendezvous::{Rendezvous, begin_receives};
use super::wire::{self, Bulk, PacketHeader, PacketKind, Record, RecordReader, Words};
use super::{LONGEST_FLAG, NodeMemory};
use crate::base::{Result, error};
use crate::memory::{Action, Local, Place, SegmentId, Transfer, processor};
use crate::node::Node;

/// How many records ahead to prefetch. The processor does not overlap the cache misses of atomics.
const LOOKAHEAD: usize = 8;

#[derive(Default)]
pub(super) struct Target {
    /// By origin, with the packets that have come from there since.
    incoming_bulk: BTreeMap<usize, (BulkTransfer, VecDeque<Words>)>,
    pub(super) matcher: Matcher,
    pub(super) rendezvous: Rendezvous,
    /// The receivers and channels whose long messages may be able to begin.
    pub(super) sends_to_try: Vec<(usize, u64)>,
    pub(super) registrations: Registrations,
    /// Whether a record may have changed a flag, since this was last cleared.
    pub(super) has_set_flag: bool,
    /// Likewise, whether a record has been an operation on memory, and so no part of a collective.
    pub(super) has_served: bool,
}

impl Target {
    /// Applies a packet of records, or holds it while earlier bulk data of its origin is in flight.
    pub(super) fn serve(
        &mut self,
        node: &impl NodeMemory,
        outbox: &mut Outbox,
        from: usize,
        packet: &[usize],
    ) {
        if let Some((_, held)) = self.incoming_bulk.get_mut(&from) {
            return held.push_back(packet.to_vec());
        }
        let (mut response, kind) = (outbox.blank(), PacketHeader::decode(packet[0]).kind);
        let bulk = self.apply(node, outbox.link.rdma(), from, &packet[1..], &mut response);
        let begin = |bulk| begin_bulk(node, &mut *outbox.link, from, bulk);
        match bulk.and_then(|bulk| bulk.map(begin).transpose()) {
            Ok(None) => outbox.applied(from, kind, response),
            Ok(Some(transfer)) => {
                outbox.recycle(response);
                self.incoming_bulk.insert(from, (transfer, VecDeque::new()));
            }
            Err(error) => node.fail(format_args!("refused what PE {from} sent: {error}")),
        }
        self.begin_sends(outbox);
    }

    /// Sends the segments of long messages that their receivers are ready for.
    #[inline]
    pub(super) fn begin_sends(&mut self, outbox: &mut Outbox) {
        while let Some((pe, channel)) = self.sends_to_try.pop() {
            if self.rendezvous.begin_sends(&mut *outbox.link, pe, channel) {
                self.matcher
                    .with_queues(pe, channel, |it| begin_receives(&mut *outbox.link, pe, it));
                outbox.with_doorbell(|doorbell| doorbell.ring_for_message(pe, Instant::now()));
            }
        }
    }

    pub(super) fn has_bulk_in_flight(&self) -> bool {
        !self.incoming_bulk.is_empty()
    }

    /// Finds an origin whose bulk data is complete, and applies its held packets. Says whether
    /// there was one.
    pub(super) fn advance(&mut self, node: &impl NodeMemory, outbox: &mut Outbox) -> bool {
        let is_done = |_: &_, (it, _): &mut (BulkTransfer, _)| it.is_done(&mut *outbox.link);
        let Some((from, (_, held))) = self.incoming_bulk.extract_if(.., is_done).next() else {
            return false;
        };
        // A quiet will probably wait for it.
        let response = outbox.blank();
        outbox.applied(from, PacketKind::Urgent, response);
        held.iter().for_each(|packet| self.serve(node, outbox, from, packet));
        outbox.send_urgent_acks();
        true
    }

    /// Appends what the records read to `response`. Gives the bulk data that they announce, if any.
    pub(super) fn apply(
        &mut self,
        node: &impl NodeMemory,
        mut rdma: Option<&mut (dyn Rdma + '_)>,
        from: usize,
        records: &[usize],
        response: &mut Words,
    ) -> Result<Option<(Bulk, usize)>> {
        let mut reader = RecordReader::new(node.placement.my_pe(), records);
        let mut order = GpuOrdering { node, on_gpu: false };
        while let left @ 1.. = reader.left() {
            let garbled = || error!(Invalid, "a request is garbled");
            let segment = match reader.read().ok_or_else(garbled)? {
                Record::Transfer { place, action, pattern, data } => {
                    order.before(Some(place));
                    self.has_set_flag |= action != Action::Get && pattern.bytes() <= LONGEST_FLAG;
                    // SAFETY: the local side is packed, and has the pattern's bytes.
                    let serve = |packed: *const u8| unsafe {
                        node.serve_transfer(
                            place,
                            Transfer {
                                pattern,
                                ..Transfer::run(action, Local::private(packed), 0)
                            },
                        )
                    };
                    if action == Action::Get {
                        node.resolve(place, pattern.remote_span())?;
                        // SAFETY: the get fills the room, or ends the job.
                        unsafe {
                            wire::grow(response, pattern.bytes(), |room| node.expect(serve(room)))
                        };
                    } else {
                        serve(data.as_ptr().cast())?;
                    }
                    place.segment
                }
                Record::Atomic { place, atomic, fetch } => {
                    order.before(Some(place));
                    self.has_set_flag = true;
                    let old = node.serve_atomic(place, atomic, fetch)?;
                    let width = atomic.scalar.size();
                    if fetch {
                        response.extend(
                            &[old as usize, (old >> usize::BITS) as usize]
                                [..wire::words_for(width)],
                        );
                    }
                    place.segment
                }
                Record::Message { envelope, data } => {
                    self.matcher.deliver(from, envelope, data);
                    continue;
                }
                Record::Ready(ready) => {
                    self.rendezvous.note_ready(from, ready);
                    self.sends_to_try.push((from, ready.envelope.channel));
                    continue;
                }
                Record::Register { chunk } => {
                    let key = self.registrations.grant(node, rdma.as_deref_mut(), chunk);
                    response.extend(key.map(|word| word as usize));
                    continue;
                }
                Record::Bulk { bulk, len } => {
                    self.has_served = true;
                    return Ok(Some((bulk, len)));
                }
            };
            self.has_served = true;
            // The records of a burst are mostly alike, and a wrong guess does no harm.
            if let Some(offset) = reader.guess_offset(LOOKAHEAD, left - reader.left())
                && let Some(region) = node.region(segment)
            {
                processor::prefetch(region.own().0.wrapping_add(offset));
            }
        }
        order.before(None);
        Ok(None)
    }
}

/// Begins the target's end of bulk data.
fn begin_bulk(
    node: &Node,
    link: &mut dyn Link,
    from: usize,
    (bulk, len): (Bulk, usize),
) -> Result<BulkTransfer> {
    let (place, way) = match bulk {
        Bulk::Put(place) => (place, Direction::Receive(Tag::ToTarget)),
        Bulk::Get(place) => (place, Direction::Send(Tag::ToOrigin)),
    };
    let Local { ptr, on_device: false, .. } = node.resolve(place, len)? else {
        return Err(error!(Invalid, "a request for device memory is not staged"));
    };
    // SAFETY: `resolve` has checked the range, which the node keeps mapped.
    Ok(unsafe { BulkTransfer::begin(link, from, way, bytes(ptr, len)) })
}

/// Keeps records in order as they pass between the GPU's queue and the host.
struct GpuOrdering<'a, M> {
    node: &'a M,
    on_gpu: bool,
}

impl<M: NodeMemory> GpuOrdering<'_, M> {
    /// Comes before an operation on `place`, or else before the acknowledgement.
    #[inline]
    fn before(&mut self, place: Option<Place>) {
        let on_gpu = place.is_some_and(|place| place.segment == SegmentId::Device);
        if std::mem::replace(&mut self.on_gpu, on_gpu) && !on_gpu {
            self.node.complete_gpu();
        }
        // Pairs with the acquire by which this node's PEs read what the next record stores.
        fence(Release);
    }
}
