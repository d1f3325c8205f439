//! The parts that need no second node: a transfer is split, packed, written and read back, and must
//! then do what it does on a node.

use proptest::collection::vec;
use proptest::prelude::*;

use super::target::Target;
use super::wire::{self, Bulk, PacketHeader, PacketKind, Record, RecordReader};
use super::{FlowLimits, IN_FLIGHT_TO_ONE, NodeMemory, fragments};
use crate::base::Result;
use crate::base::scalar::{Kind, Operator, Scalar};
use crate::memory::{
    Action, Atomic, AtomicOp, Completion, Dim, Grid, Local, Pattern, Place, Placement, SegmentId,
    Transfer,
};
use crate::node::{Node, SpinPolicy, StatusTable};

const START: Place = Place { pe: 3, segment: SegmentId::Arena, offset: 40 };

/// The remote and the local offset of each byte, in order.
fn bytes_of(place: Place, pattern: Pattern, local: isize) -> Vec<(usize, isize)> {
    let mut pairs = Vec::new();
    pattern.each_block(|remote, at| {
        let byte = |i: usize| (place.offset + remote + i, local + at + i.cast_signed());
        pairs.extend((0..pattern.block()).map(byte));
    });
    pairs
}

fn check_round_trip(pattern: Pattern, most: usize) {
    let base = std::ptr::without_provenance::<u8>(1 << 40);
    let (local, completion) = (Local::private(base), Completion::Blocking);
    let transfer = Transfer { action: Action::Put, pattern, local, completion };
    let mut moved = Vec::new();
    fragments::split(START, transfer, (most, usize::MAX), &mut |place, fragment| {
        let packed_len = fragments::packed_len(fragment.pattern);
        assert!(packed_len <= most);
        let at = fragment.local.ptr.addr().wrapping_sub(base.addr()).cast_signed();
        let sent = bytes_of(place, fragment.pattern, at);

        let mut words = Vec::new();
        wire::write_transfer(&mut words, place, Action::Put, fragment.pattern);
        words.resize(words.len() + wire::words_for(sent.len()), 0);
        assert!(words.len() <= wire::LONGEST_HEADER + wire::words_for(packed_len));
        let mut reader = RecordReader::new(START.pe, &words);
        let Some(Record::Transfer { place, pattern, .. }) = reader.read() else { panic!() };
        let packed = sent.iter().zip(0..).map(|(&(remote, _), position)| (remote, position));
        assert_eq!(bytes_of(place, pattern, 0), packed.collect::<Vec<_>>());
        assert_eq!(reader.left(), 0);
        moved.extend(sent);
    });
    assert_eq!(moved, bytes_of(START, pattern, 0));
}

proptest! {
    #![proptest_config(crate::base::seeded(256))]

    #[test]
    fn pieces_of_a_grid_move_the_same_bytes(
        block in 1..150_usize,
        dims in vec((1..6_usize, 0..400_usize, -400..400_isize), 0..4),
        most in 16..600_usize,
    ) {
        let dims = dims.iter().map(|&(count, remote, local)| Dim { count, remote, local });
        check_round_trip(Grid::new(block, dims).unwrap().pattern(), most);
    }

    #[test]
    fn pieces_of_an_indexed_transfer_move_the_same_bytes(
        block in 1..80_usize,
        indices in vec(0..1000_usize, 1..60),
        most in 16..300_usize,
    ) {
        check_round_trip(Pattern::Indexed { block, indices: &indices }, most);
    }

    #[test]
    fn garbled_records_are_refused_without_a_panic(heads in vec(any::<[u8; 8]>(), 0..12)) {
        // Small bytes get past the first checks.
        let word = |bytes: &[u8; 8]| usize::from_le_bytes(bytes.map(|b| if b < 224 { b % 5 } else { b }));
        let words: Vec<_> = heads.iter().map(word).collect();
        let (mut reader, mut records) = (RecordReader::new(0, &words), 0);
        while reader.read().is_some() {
            records += 1;
        }
        prop_assert!(2 * records <= words.len());
    }
}

#[test]
fn every_atomic_survives_the_wire() {
    let plain = [AtomicOp::Fetch, AtomicOp::Set, AtomicOp::Swap, AtomicOp::CompareSwap];
    for op in plain.into_iter().chain(Operator::ALL.map(AtomicOp::Combine)) {
        for (kind, width) in Kind::ALL.into_iter().zip([1, 16, 4, 2, 8, 16]) {
            let scalar = Scalar { kind, width };
            let value = u128::MAX >> (128 - 8 * scalar.size());
            let compare = if op == AtomicOp::CompareSwap { value / 3 } else { 0 };
            let (atomic, fetch, mut words) =
                (Atomic { op, scalar, value, compare }, width > 4, vec![]);
            wire::write_atomic(&mut words, START, atomic, fetch);
            assert_eq!(
                format!("{:?}", RecordReader::new(START.pe, &words).read()),
                format!("{:?}", Some(Record::Atomic { place: START, atomic, fetch })),
            );
        }
    }
}

#[test]
fn lengths_and_counts_past_32_bits_survive_the_wire() {
    let mut words = Vec::new();
    wire::write_bulk(&mut words, Bulk::Get(START), 5 << 30);
    let mut reader = RecordReader::new(START.pe, &words);
    let Some(Record::Bulk { bulk, len }) = reader.read() else { panic!() };
    assert_eq!((bulk, len), (Bulk::Get(START), 5 << 30));
    let stamp = PacketHeader { kind: PacketKind::Urgent, applied: 1 << 40, is_away: true };
    assert_eq!(PacketHeader::decode(stamp.encode()), stamp);
}

/// A node without a GPU, on which only the checks of a request run.
struct Checks(Node);

impl std::ops::Deref for Checks {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl NodeMemory for Checks {
    unsafe fn serve_transfer(&self, place: Place, transfer: Transfer) -> Result<()> {
        self.resolve(place, transfer.pattern.remote_span()).map(drop)
    }

    fn serve_atomic(&self, place: Place, atomic: Atomic, _: bool) -> Result<u128> {
        self.resolve_word(place, atomic.scalar.size()).map(|_| 0)
    }

    unsafe fn pack(&self, _: Local, _: Transfer) -> Result<()> {
        unreachable!("a target packs nothing")
    }

    fn complete_gpu(&self) {}
}

#[test]
fn requests_outside_a_segment_are_refused() {
    let status_table = StatusTable::map(StatusTable::file(1).unwrap()).unwrap();
    let node =
        Checks(Node::new(Placement::new(0, [0, 1]), status_table, SpinPolicy::new(1, 1), None));
    let size = node.region(SegmentId::Status).unwrap().segment.size;
    let at = |segment, offset| Place { pe: 0, segment, offset };
    let refusal = |write: &dyn Fn(&mut Vec<usize>)| {
        let mut words = Vec::new();
        write(&mut words);
        Target::default().apply(&node, None, 1, &words, &mut Vec::new()).unwrap_err().to_string()
    };
    let transfer = |place, action, pattern| {
        refusal(&|words| {
            wire::write_transfer(words, place, action, pattern);
            let packed = if action == Action::Get { 0 } else { pattern.bytes() };
            words.resize(words.len() + wire::words_for(packed), 0);
        })
    };

    assert_eq!(
        transfer(at(SegmentId::Status, size - 8), Action::Put, Pattern::Run(9)),
        format!("a request for 9 bytes at {} lies outside the status table of PE 0", size - 8),
    );
    let far = Pattern::Indexed { block: 8, indices: &[0, usize::MAX / 4] };
    assert!(transfer(at(SegmentId::Status, 8), Action::Get, far).contains("lies outside"));
    let absent = transfer(at(SegmentId::Device, 0), Action::Get, Pattern::Run(1));
    assert!(absent.ends_with("lies outside the device heap of PE 0"));
    let atomic = Atomic::new(AtomicOp::Set, Scalar::unsigned(8), 1);
    assert_eq!(
        refusal(&|words| wire::write_atomic(words, at(SegmentId::Status, 4), atomic, false)),
        "a request for an atomic of 8 bytes at 4 is misaligned",
    );
    assert_eq!(refusal(&|words| words.push(0)), "a request is garbled");
}

/// The manual works with these figures.
#[test]
fn windows_shrink_as_the_job_grows() {
    assert_eq!(FlowLimits::for_job(256), FlowLimits { window: 1 << 20, packet: 63 << 10 });
    assert_eq!(FlowLimits::for_job(10_000), FlowLimits { window: 26_843, packet: 13_424 });
    assert!(FlowLimits::for_job(32_768).window * 32_768 <= IN_FLIGHT_TO_ONE);
    assert_eq!(FlowLimits::for_job(1 << 20), FlowLimits { window: 8 << 10, packet: 4 << 10 });
}
