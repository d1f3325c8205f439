//! This PE as the target of operations. It applies each origin's records in their order, with the
//! code that serves the PEs of its own node.
//!
//! Bulk data takes a while to arrive or leave, and its origin's later packets wait for that.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::fence;
use std::time::{Duration, Instant};

use super::link::{BulkTransfer, Direction, Link, Rdma, Tag, bytes};
use super::messages::Matcher;
use super::outbox::Outbox;
use super::registration::Registrations;
use super::wire::{self, Bulk, PacketHeader, PacketKind, Record, RecordReader, Words};
use super::{Envelope, LONGEST_FLAG, NodeMemory};
use crate::base::{Result, error};
use crate::memory::{Action, Local, Place, SegmentId, Transfer, processor};
use crate::node::Node;

/// How many records ahead to prefetch. The processor does not overlap the cache misses of atomics.
const LOOKAHEAD: usize = 8;

/// How long a message's bulk data is put off for want of a receive, before it goes into a copy.
const AWAITS_RECEIVE: Duration = Duration::from_millis(2);

/// Bulk data that has been announced.
enum Incoming {
    /// A message of this length, which begins at that time at the latest.
    PutOff(Envelope, usize, Instant),
    Moving(BulkTransfer, Landing),
}

/// Where bulk data goes, or comes from.
enum Landing {
    Segment,
    /// The buffer of the first receive on this channel.
    Posted(u64),
    /// The capacity of a vector, for so many bytes.
    Copy(Envelope, Vec<u8>, usize),
}

#[derive(Default)]
pub(super) struct Target {
    /// By origin, with its packet's kind and the packets that have come from there since.
    incoming_bulk: BTreeMap<usize, (Incoming, PacketKind, VecDeque<Words>)>,
    pub(super) messages: Matcher,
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
        if let Some((.., held)) = self.incoming_bulk.get_mut(&from) {
            return held.push_back(packet.to_vec());
        }
        let (mut response, kind) = (outbox.blank(), PacketHeader::decode(packet[0]).kind);
        let bulk = self.apply(node, outbox.link.rdma(), from, &packet[1..], &mut response);
        let begin = |bulk| self.begin(node, &mut *outbox.link, from, bulk, false);
        match bulk.and_then(|bulk| bulk.map(begin).transpose()) {
            Ok(None) => outbox.applied(from, kind, response),
            Ok(Some(incoming)) => {
                outbox.recycle(response);
                // A quiet will probably wait for a transfer, but nobody does for a message.
                let is_transfer = matches!(incoming, Incoming::Moving(_, Landing::Segment));
                let kind = if is_transfer { PacketKind::Urgent } else { kind };
                self.incoming_bulk.insert(from, (incoming, kind, VecDeque::new()));
            }
            Err(error) => node.fail(format_args!("refused what PE {from} sent: {error}")),
        }
    }

    pub(super) fn has_bulk(&self) -> bool {
        !self.incoming_bulk.is_empty()
    }

    pub(super) fn has_bulk_in_flight(&self) -> bool {
        self.incoming_bulk.values().any(|(incoming, ..)| matches!(incoming, Incoming::Moving(..)))
    }

    /// Begins the message of `from` that has been put off, if there is one and it need wait no longer.
    pub(super) fn resume(&mut self, node: &Node, outbox: &mut Outbox, from: usize) {
        let Some(&(Incoming::PutOff(envelope, len, due), ..)) = self.incoming_bulk.get(&from)
        else {
            return;
        };
        let (bulk, is_due) = ((Bulk::Message(envelope), len), Instant::now() >= due);
        let begun = node.expect(self.begin(node, &mut *outbox.link, from, bulk, is_due));
        if matches!(begun, Incoming::Moving(..)) {
            self.incoming_bulk.entry(from).and_modify(|(incoming, ..)| *incoming = begun);
        }
    }

    /// Finds an origin whose bulk data is complete, and applies its held packets. Says whether
    /// there was one.
    pub(super) fn advance(&mut self, node: &impl NodeMemory, outbox: &mut Outbox) -> bool {
        let mut overdue = None;
        let mut through =
            self.incoming_bulk.extract_if(.., |&from, (incoming, ..)| match incoming {
                Incoming::Moving(transfer, _) => transfer.is_done(&mut *outbox.link),
                Incoming::PutOff(.., due) => {
                    overdue = overdue.or((Instant::now() >= *due).then_some(from));
                    false
                }
            });
        let next = through.next();
        drop(through);
        overdue.inspect(|&from| self.resume(node, outbox, from));
        let Some((from, (Incoming::Moving(_, landing), kind, held))) = next else { return false };
        match landing {
            Landing::Segment => {}
            Landing::Posted(channel) => self.messages.complete(from, channel),
            Landing::Copy(envelope, mut data, len) => {
                // SAFETY: the transfer has filled that much of the capacity.
                unsafe { data.set_len(len) };
                self.messages.deliver(from, envelope, data);
            }
        }
        let response = outbox.blank();
        outbox.applied(from, kind, response);
        held.iter().for_each(|packet| self.serve(node, outbox, from, packet));
        outbox.send_urgent_acks();
        true
    }

    /// Begins the target's end of bulk data. It puts off a message that has no receive, unless that `is_due`.
    fn begin(
        &self,
        node: &Node,
        link: &mut dyn Link,
        from: usize,
        (bulk, len): (Bulk, usize),
        is_due: bool,
    ) -> Result<Incoming> {
        let on_host = |place| match node.resolve(place, len)? {
            Local { ptr, on_device: false, .. } => Ok((ptr, Landing::Segment)),
            _ => Err(error!(Invalid, "a request for device memory is not staged")),
        };
        let (data, landing) = match bulk {
            Bulk::Put(place) | Bulk::Get(place) => on_host(place)?,
            Bulk::Message(envelope) => match self.messages.buffer_for(from, envelope, len) {
                Some(buffer) => (buffer, Landing::Posted(envelope.channel)),
                None if is_due => {
                    let mut copy = Vec::with_capacity(len);
                    (copy.as_mut_ptr(), Landing::Copy(envelope, copy, len))
                }
                None => {
                    return Ok(Incoming::PutOff(envelope, len, Instant::now() + AWAITS_RECEIVE));
                }
            },
        };
        let way = match bulk {
            Bulk::Get(_) => Direction::Send(Tag::ToOrigin),
            _ => Direction::Receive(Tag::ToTarget),
        };
        // SAFETY: `resolve` has checked each range, which the node keeps mapped. A receive's buffer is
        // lent until it is complete, and the landing keeps a copy.
        let transfer = unsafe { BulkTransfer::begin(link, from, way, bytes(data, len)) };
        Ok(Incoming::Moving(transfer, landing))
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
                    self.messages.deliver(from, envelope, data);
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
