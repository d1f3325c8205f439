//! What travels between nodes.
//!
//! A packet is a sequence of words: a [`PacketHeader`], and then either records or the data that
//! one packet's gets and fetches have read. All PEs run the same build, on 64-bit little-endian
//! machines.
//!
//! | Record | Words after its header |
//! |---|---|
//! | Transfer | offset, scale of an accumulate, dimensions or indices, packed data unless it is a get |
//! | Atomic | offset, operand, expected bits of a compare-swap |
//! | Message | envelope, data |
//! | Ready | envelope, length |
//! | Bulk | offset, length; the data is a message of its own |
//! | Register | offset of a chunk |

use bytemuck::{Pod, Zeroable};

use super::Envelope;
use super::rendezvous::Ready;
use crate::base::scalar::{Kind, Operator, Scalar};
use crate::memory::{Action, Atomic, AtomicOp, Dim, Grid, Pattern, Place, SegmentId, copy};

pub(super) type Words = Vec<usize>;

pub(super) const WORD: usize = size_of::<usize>();

/// The words that hold `bytes`.
#[inline]
pub(super) fn words_for(bytes: usize) -> usize {
    bytes.div_ceil(WORD)
}

/// Appends `bytes`, without clearing their room first.
///
/// # Safety
/// `fill` must write them all.
#[inline]
pub(super) unsafe fn grow(words: &mut Words, bytes: usize, fill: impl FnOnce(*mut u8)) {
    let (start, more) = (words.len(), words_for(bytes));
    words.reserve(more);
    let room = &mut words.spare_capacity_mut()[..more];
    room.last_mut().map(|padded| padded.write(0));
    fill(room.as_mut_ptr().cast());
    // SAFETY: the caller vouches for the bytes, and the padding has been cleared.
    unsafe { words.set_len(start + more) };
}

/// What follows a packet's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PacketKind {
    /// The data, if any, that the last of the applied packets has read.
    Response,
    /// Records whose acknowledgement is in no hurry.
    Records,
    /// Records whose origin wants an acknowledgement soon.
    Urgent,
}

/// A packet's first word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PacketHeader {
    pub(super) kind: PacketKind,
    /// The acknowledgement: how many of the receiver's packets the sender has applied so far.
    pub(super) applied: u64,
    /// Whether the sender's program tends to be outside the library, so that its doorbell must ring.
    pub(super) is_away: bool,
}

impl PacketHeader {
    pub(super) fn encode(self) -> usize {
        (self.applied as usize) << 3 | usize::from(self.is_away) << 2 | self.kind as usize
    }

    pub(super) fn decode(word: usize) -> Self {
        let kind = match word & 3 {
            0 => PacketKind::Response,
            1 => PacketKind::Records,
            _ => PacketKind::Urgent,
        };
        Self { kind, applied: word as u64 >> 3, is_away: word & 4 != 0 }
    }
}

const TRANSFER: u8 = 0;
const ATOMIC: u8 = 1;
const MESSAGE: u8 = 2;
const BULK_PUT: u8 = 3;
const BULK_GET: u8 = 4;
const READY: u8 = 5;
const REGISTER: u8 = 6;

const PUT: u8 = 0;
const GET: u8 = 1;
const ACCUMULATE: u8 = 2;
/// This plus the operator's number.
const COMBINE: u8 = 3;

/// The atomics before those that combine.
const PLAIN_ATOMICS: [AtomicOp; 4] =
    [AtomicOp::Fetch, AtomicOp::Set, AtomicOp::Swap, AtomicOp::CompareSwap];

/// In [`RecordHeader::detail`], an indexed transfer.
const INDEXED: u8 = u8::MAX;

/// A record's first word.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct RecordHeader {
    record: u8,
    segment: u8,
    /// A transfer's action, or an atomic's operation.
    op: u8,
    /// A transfer's dimensions or [`INDEXED`], or whether an atomic fetches.
    detail: u8,
    kind: u8,
    width: u8,
    /// Bytes in a transfer's block or in a message, or the number of a ready receiver's tag.
    len: u16,
}

impl RecordHeader {
    fn of(record: u8) -> Self {
        Self { record, ..Self::default() }
    }

    fn at(record: u8, place: Place) -> Self {
        Self { segment: place.segment as u8, ..Self::of(record) }
    }

    fn with_scalar(self, scalar: Scalar) -> Self {
        Self { kind: scalar.kind as u8, width: scalar.width, ..self }
    }

    fn with_len(self, len: usize) -> Self {
        Self { len: len.try_into().expect("a record fits in a packet"), ..self }
    }

    fn scalar(self) -> Option<Scalar> {
        let kind = *Kind::ALL.get(usize::from(self.kind))?;
        matches!(self.width, 1 | 2 | 4 | 8 | 16).then_some(Scalar { kind, width: self.width })
    }

    #[inline]
    fn write(self, words: &mut Words, second: usize) {
        words.extend([bytemuck::cast(self), second]);
    }
}

/// The most words of a record, not counting its data and its indices.
pub(super) const LONGEST_HEADER: usize = 4 + 2 * crate::memory::MAX_DIMS;

/// Large data, which goes straight from one buffer to the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bulk {
    Put(Place),
    Get(Place),
}

/// Appends a transfer, which its packed data must follow unless it is a get.
#[inline]
pub(super) fn write_transfer(words: &mut Words, place: Place, action: Action, pattern: Pattern) {
    let detail = match pattern {
        Pattern::Run(_) => 0,
        Pattern::Grid(grid) => grid.dims().len() as u8,
        Pattern::Indexed { .. } => INDEXED,
    };
    let header =
        RecordHeader { detail, ..RecordHeader::at(TRANSFER, place) }.with_len(pattern.block());
    match action {
        Action::Put => RecordHeader { op: PUT, ..header }.write(words, place.offset),
        Action::Get => RecordHeader { op: GET, ..header }.write(words, place.offset),
        Action::Accumulate { scalar, scale } => {
            RecordHeader { op: ACCUMULATE, ..header.with_scalar(scalar) }
                .write(words, place.offset);
            write_value(words, scalar, scale);
        }
        Action::Combine(scalar, operator) => {
            RecordHeader { op: COMBINE + operator as u8, ..header.with_scalar(scalar) }
                .write(words, place.offset);
        }
    }
    match pattern {
        Pattern::Run(_) => {}
        Pattern::Grid(grid) => words.extend(grid.dims().iter().flat_map(|d| [d.count, d.remote])),
        Pattern::Indexed { indices, .. } => {
            words.push(indices.len());
            words.extend_from_slice(indices);
        }
    }
}

#[inline(always)]
pub(super) fn write_atomic(words: &mut Words, place: Place, atomic: Atomic, fetch: bool) {
    let op = match atomic.op {
        AtomicOp::Fetch => 0,
        AtomicOp::Set => 1,
        AtomicOp::Swap => 2,
        AtomicOp::CompareSwap => 3,
        AtomicOp::Combine(operator) => PLAIN_ATOMICS.len() as u8 + operator as u8,
    };
    let header = RecordHeader { op, detail: fetch.into(), ..RecordHeader::at(ATOMIC, place) };
    header.with_scalar(atomic.scalar).write(words, place.offset);
    write_value(words, atomic.scalar, atomic.value);
    if atomic.op == AtomicOp::CompareSwap {
        write_value(words, atomic.scalar, atomic.compare);
    }
}

/// # Safety
/// `data` must be host memory.
pub(super) unsafe fn write_message(words: &mut Words, envelope: Envelope, data: *const [u8]) {
    write_envelope(words, RecordHeader::of(MESSAGE).with_len(data.len()), envelope);
    // SAFETY: the caller vouches for the data.
    unsafe { grow(words, data.len(), |room| copy::bytes(room, data.cast(), data.len())) };
}

/// The bytes that [`write_ready`] appends.
pub(super) const READY_LEN: usize = 5 * WORD;

pub(super) fn write_ready(words: &mut Words, ready: Ready) {
    write_envelope(words, RecordHeader::of(READY).with_len(ready.number.into()), ready.envelope);
    words.push(ready.len);
}

fn write_envelope(words: &mut Words, header: RecordHeader, envelope: Envelope) {
    header.write(words, envelope.channel as usize);
    words.extend([envelope.number as usize, envelope.tag as usize]);
}

pub(super) fn write_bulk(words: &mut Words, bulk: Bulk, len: usize) {
    match bulk {
        Bulk::Put(place) => RecordHeader::at(BULK_PUT, place).write(words, place.offset),
        Bulk::Get(place) => RecordHeader::at(BULK_GET, place).write(words, place.offset),
    }
    words.push(len);
}

pub(super) fn write_register(words: &mut Words, chunk: Place) {
    RecordHeader::at(REGISTER, chunk).write(words, chunk.offset);
}

#[inline]
fn write_value(words: &mut Words, scalar: Scalar, value: u128) {
    words.push(value as usize);
    if scalar.size() > WORD {
        words.push((value >> usize::BITS) as usize);
    }
}

/// A record as its target sees it. A transfer's local side is packed, in `data` unless it is a get.
#[derive(Debug)]
pub(super) enum Record<'a> {
    Transfer { place: Place, action: Action, pattern: Pattern<'a>, data: &'a [usize] },
    Atomic { place: Place, atomic: Atomic, fetch: bool },
    Message { envelope: Envelope, data: &'a [u8] },
    Ready(Ready),
    Bulk { bulk: Bulk, len: usize },
    Register { chunk: Place },
}

/// Takes a packet's records apart.
pub(super) struct RecordReader<'a> {
    pe: usize,
    words: &'a [usize],
    grid: Option<Grid>,
}

impl<'a> RecordReader<'a> {
    /// For the `words`, after the header, that came to world PE `pe`.
    pub(super) fn new(pe: usize, words: &'a [usize]) -> Self {
        Self { pe, words, grid: None }
    }

    /// The words that are yet to be read.
    pub(super) fn left(&self) -> usize {
        self.words.len()
    }

    /// The offset in the record that comes `ahead` after the next, if all have `words` words.
    #[inline]
    pub(super) fn guess_offset(&self, ahead: usize, words: usize) -> Option<usize> {
        self.words.get(ahead * words + 1).copied()
    }

    /// The next record, unless the words make none.
    #[inline(always)]
    pub(super) fn read(&mut self) -> Option<Record<'_>> {
        let (header, second): (RecordHeader, _) = (bytemuck::cast(self.word()?), self.word()?);
        let segment = *SegmentId::ALL.get(usize::from(header.segment))?;
        let place = Place { pe: self.pe, segment, offset: second };
        let bulk = match header.record {
            TRANSFER => return self.transfer(header, place),
            ATOMIC => return self.atomic(header, place),
            MESSAGE => {
                let (envelope, len) = (self.envelope(second)?, usize::from(header.len));
                let data = &bytemuck::cast_slice(self.take(words_for(len))?)[..len];
                return Some(Record::Message { envelope, data });
            }
            READY => {
                let (envelope, len) = (self.envelope(second)?, self.word()?);
                return Some(Record::Ready(Ready { envelope, len, number: header.len }));
            }
            REGISTER => return Some(Record::Register { chunk: place }),
            BULK_PUT => Bulk::Put(place),
            BULK_GET => Bulk::Get(place),
            _ => return None,
        };
        Some(Record::Bulk { bulk, len: self.word()? })
    }

    #[inline(always)]
    fn transfer(&mut self, header: RecordHeader, place: Place) -> Option<Record<'_>> {
        let action = match header.op {
            PUT => Action::Put,
            GET => Action::Get,
            ACCUMULATE => {
                let scalar = header.scalar()?;
                Action::Accumulate { scalar, scale: self.value(scalar)? }
            }
            op => Action::Combine(header.scalar()?, *Operator::ALL.get(usize::from(op - COMBINE))?),
        };
        let block = usize::from(header.len);
        let pattern = match header.detail {
            0 => Pattern::Run(block),
            INDEXED => {
                let count = self.word()?;
                Pattern::Indexed { block, indices: self.take(count)? }
            }
            rank => {
                let pairs = self.take(2 * usize::from(rank))?.chunks(2);
                let dims = pairs.scan(block, |packed, pair| {
                    let local = std::mem::replace(packed, packed.saturating_mul(pair[0]));
                    Some(Dim { count: pair[0], remote: pair[1], local: local.cast_signed() })
                });
                self.grid.insert(Grid::new(block, dims).ok()?).pattern()
            }
        };
        let len = if action == Action::Get { 0 } else { words_for(pattern.bytes()) };
        Some(Record::Transfer { place, action, pattern, data: self.words.split_off(..len)? })
    }

    #[inline(always)]
    fn atomic(&mut self, header: RecordHeader, place: Place) -> Option<Record<'_>> {
        let op = match usize::from(header.op).checked_sub(PLAIN_ATOMICS.len()) {
            Some(operator) => AtomicOp::Combine(*Operator::ALL.get(operator)?),
            None => PLAIN_ATOMICS[usize::from(header.op)],
        };
        let scalar = header.scalar()?;
        let value = self.value(scalar)?;
        let compare = if op == AtomicOp::CompareSwap { self.value(scalar)? } else { 0 };
        let atomic = Atomic { op, scalar, value, compare };
        Some(Record::Atomic { place, atomic, fetch: header.detail != 0 })
    }

    fn envelope(&mut self, channel: usize) -> Option<Envelope> {
        Some(Envelope {
            channel: channel as u64,
            number: self.word()? as u64,
            tag: self.word()? as u64,
        })
    }

    #[inline]
    fn value(&mut self, scalar: Scalar) -> Option<u128> {
        let low = self.word()? as u128;
        let high = if scalar.size() > WORD { self.word()? as u128 } else { 0 };
        Some(high << usize::BITS | low)
    }

    #[inline]
    fn word(&mut self) -> Option<usize> {
        self.words.split_off_first().copied()
    }

    #[inline]
    fn take(&mut self, count: usize) -> Option<&'a [usize]> {
        self.words.split_off(..count)
    }
}
