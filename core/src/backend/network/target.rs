//! This PE as the target of operations. It applies each origin's records in their order, with the
//! code that serves the PEs of its own node.
//!
//! Bulk data takes a while to arrive or leave, and its origin's later packets wait for that.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::fence;

use super::link::{BulkTransfer, Direction, Link, Rdma, Tag, bytes};
use super::outbox::Outbox;
use super::registration::Registrations;
use super::wire::{self, Bulk, PacketHeader, PacketKind, Record, RecordReader, Words};
use super::{LONGEST_FLAG, NodeMemory};
use crate::base::{Result, error};
use crate::memory::{Action, Local, Place, SegmentId, Transfer, processor};
use crate::node::Node;

/// How many records ahead to prefetch. The processor does not overlap the cache misses of atomics.
const LOOKAHEAD: usize = 8;

/// Bulk data that is on its way.
struct Incoming {
    transfer: BulkTransfer,
    /// Its channel, buffer and length, if it is a message.
    message: Option<(u64, Vec<u8>, usize)>,
}

#[derive(Default)]
pub(super) struct Target {
    /// By origin, with the packets that have come from there since.
    incoming_bulk: BTreeMap<usize, (Incoming, VecDeque<Words>)>,
    /// By sender and channel.
    messages: HashMap<(usize, u64), VecDeque<Vec<u8>>>,
    pub(super) registrations: Registrations,
    /// Whether a record may have changed a flag, since this was last cleared.
    pub(super) has_set_flag: bool,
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
        let mut response = outbox.blank();
        let bulk = self.apply(node, outbox.link.rdma(), from, &packet[1..], &mut response);
        let begin = |(bulk, len)| begin(node, &mut *outbox.link, from, bulk, len);
        match bulk.and_then(|bulk| bulk.map(begin).transpose()) {
            Ok(None) => outbox.applied(from, PacketHeader::decode(packet[0]).kind, response),
            Ok(Some(incoming)) => {
                outbox.recycle(response);
                self.incoming_bulk.insert(from, (incoming, VecDeque::new()));
            }
            Err(error) => node.fail(format_args!("refused what PE {from} sent: {error}")),
        }
    }

    pub(super) fn has_bulk_in_flight(&self) -> bool {
        !self.incoming_bulk.is_empty()
    }

    /// Finds an origin whose bulk data is complete, and applies its held packets. Says whether
    /// there was one.
    pub(super) fn advance(&mut self, node: &impl NodeMemory, outbox: &mut Outbox) -> bool {
        let mut through = self
            .incoming_bulk
            .extract_if(.., |_, (incoming, _)| incoming.transfer.is_done(&mut *outbox.link));
        let Some((from, (incoming, held))) = through.next() else { return false };
        drop(through);
        if let Some((channel, mut message, len)) = incoming.message {
            // SAFETY: the transfer has filled that much of the capacity.
            unsafe { message.set_len(len) };
            self.deliver(from, channel, message);
        }
        let response = outbox.blank();
        outbox.applied(from, PacketKind::Urgent, response);
        held.iter().for_each(|packet| self.serve(node, outbox, from, packet));
        outbox.send_urgent_acks();
        true
    }

    /// The next message from `pe` on `channel`.
    pub(super) fn message(&mut self, pe: usize, channel: u64) -> Option<Vec<u8>> {
        if self.messages.is_empty() {
            return None;
        }
        let Entry::Occupied(mut queue) = self.messages.entry((pe, channel)) else { return None };
        let message = queue.get_mut().pop_front();
        if queue.get().is_empty() {
            queue.remove();
        }
        message
    }

    fn deliver(&mut self, from: usize, channel: u64, message: Vec<u8>) {
        self.messages.entry((from, channel)).or_default().push_back(message);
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
                    let local = match action {
                        Action::Get => {
                            node.resolve(place, pattern.remote_span())?;
                            Local::private(wire::grow(response, pattern.bytes()).as_mut_ptr())
                        }
                        _ => Local::private(data.as_ptr()),
                    };
                    let transfer = Transfer { pattern, ..Transfer::run(action, local, 0) };
                    // SAFETY: the local side is packed, and has the pattern's bytes.
                    unsafe { node.serve_transfer(place, transfer)? };
                    place.segment
                }
                Record::Atomic { place, atomic, fetch } => {
                    order.before(Some(place));
                    self.has_set_flag = true;
                    let old = node.serve_atomic(place, atomic, fetch)?;
                    let width = atomic.scalar.size();
                    if fetch {
                        wire::grow(response, width).copy_from_slice(&old.to_le_bytes()[..width]);
                    }
                    place.segment
                }
                Record::Message { channel, data } => {
                    self.deliver(from, channel, data.to_vec());
                    continue;
                }
                Record::Register { chunk } => {
                    let key = self.registrations.grant(node, rdma.as_deref_mut(), chunk);
                    response.extend(key.map(|word| word as usize));
                    continue;
                }
                Record::Bulk { bulk, len } => return Ok(Some((bulk, len))),
            };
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

/// Begins the target's end of bulk data.
fn begin(
    node: &Node,
    link: &mut dyn Link,
    from: usize,
    bulk: Bulk,
    len: usize,
) -> Result<Incoming> {
    let on_host = |place| match node.resolve(place, len)? {
        Local { ptr, on_device: false, .. } => Ok(ptr),
        _ => Err(error!(Invalid, "a request for device memory is not staged")),
    };
    let mut message = None;
    let (way, data) = match bulk {
        Bulk::Put(place) => (Direction::Receive(Tag::ToTarget), on_host(place)?),
        Bulk::Get(place) => (Direction::Send(Tag::ToOrigin), on_host(place)?),
        Bulk::Message { channel } => {
            let (_, buffer, _) = message.insert((channel, Vec::with_capacity(len), len));
            (Direction::Receive(Tag::ToTarget), buffer.as_mut_ptr())
        }
    };
    // SAFETY: `resolve` has checked each range, which the node keeps mapped; and the incoming bulk
    // keeps a message's buffer.
    let transfer = unsafe { BulkTransfer::begin(link, from, way, bytes(data, len)) };
    Ok(Incoming { transfer, message })
}
