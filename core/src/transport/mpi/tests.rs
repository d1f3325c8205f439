//! The parts that need no second node: a transfer is cut, packed, written and read back, and must
//! then do what it does on a node.

use proptest::collection::vec;
use proptest::prelude::*;

use super::target::Target;
use super::wire::{self, Bulk, Content, Reader, Record, Stamp};
use super::{FLOOD, Limits, pieces};
use crate::job::{Board, Node, Placement};
use crate::memory::{
    Action, Atomic, AtomicOp, Completion, Dim, Grid, Local, Pattern, Place, SegmentId, Transfer,
};
use crate::scalar::{Kind, Operator, Scalar};
use crate::sync::Pace;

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

fn check_journey(pattern: Pattern, most: usize) {
    let base = std::ptr::without_provenance::<u8>(1 << 40);
    let (local, completion) = (Local::private(base), Completion::Blocking);
    let transfer = Transfer { action: Action::Put, pattern, local, completion };
    let mut moved = Vec::new();
    pieces::cut(START, transfer, (most, usize::MAX), &mut |place, piece| {
        assert!(pieces::weight(piece.pattern) <= most);
        let at = piece.local.ptr.addr().wrapping_sub(base.addr()).cast_signed();
        let sent = bytes_of(place, piece.pattern, at);

        let mut words = Vec::new();
        assert_eq!(
            wire::write_transfer(&mut words, place, Action::Put, piece.pattern).len(),
            sent.len()
        );
        assert!(words.len() <= wire::LONGEST_HEAD + wire::words_for(pieces::weight(piece.pattern)));
        let mut reader = Reader::new(START.pe, &words);
        let Some(Record::Transfer { place, pattern, .. }) = reader.read() else { panic!() };
        let packed = sent.iter().zip(0..).map(|(&(remote, _), position)| (remote, position));
        assert_eq!(bytes_of(place, pattern, 0), packed.collect::<Vec<_>>());
        assert_eq!(reader.left(), 0);
        moved.extend(sent);
    });
    assert_eq!(moved, bytes_of(START, pattern, 0));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn pieces_of_a_grid_move_the_same_bytes(
        block in 1..150_usize,
        dims in vec((1..6_usize, 0..400_usize, -400..400_isize), 0..4),
        most in 16..600_usize,
    ) {
        let dims = dims.iter().map(|&(count, remote, local)| Dim { count, remote, local });
        check_journey(Grid::new(block, dims).unwrap().pattern(), most);
    }

    #[test]
    fn pieces_of_an_indexed_transfer_move_the_same_bytes(
        block in 1..80_usize,
        indices in vec(0..1000_usize, 1..60),
        most in 16..300_usize,
    ) {
        check_journey(Pattern::Indexed { block, indices: &indices }, most);
    }

    #[test]
    fn garbled_records_are_refused_without_a_panic(heads in vec(any::<[u8; 8]>(), 0..12)) {
        // Small bytes get past the first checks.
        let word = |bytes: &[u8; 8]| usize::from_le_bytes(bytes.map(|b| if b < 224 { b % 5 } else { b }));
        let words: Vec<_> = heads.iter().map(word).collect();
        let (mut reader, mut records) = (Reader::new(0, &words), 0);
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
                format!("{:?}", Reader::new(START.pe, &words).read()),
                format!("{:?}", Some(Record::Atomic { place: START, atomic, fetch })),
            );
        }
    }
}

#[test]
fn lengths_and_counts_past_32_bits_survive_the_wire() {
    let mut words = Vec::new();
    wire::write_bulk(&mut words, Bulk::Get(START), 5 << 30);
    let mut reader = Reader::new(START.pe, &words);
    let Some(Record::Bulk { bulk, len }) = reader.read() else { panic!() };
    assert_eq!((bulk, len), (Bulk::Get(START), 5 << 30));
    let stamp = Stamp { content: Content::Urgent, applied: 1 << 40 };
    assert_eq!(Stamp::decode(stamp.encode()), stamp);
}

#[test]
fn requests_outside_a_segment_are_refused() {
    let board = Board::map(Board::file(1).unwrap()).unwrap();
    let node = Node::new(Placement::new(0, [0, 1]), board, Pace::new(1, 1), None);
    let size = node.region(SegmentId::Board).unwrap().segment.size;
    let at = |segment, offset| Place { pe: 0, segment, offset };
    let refusal = |write: &dyn Fn(&mut Vec<usize>)| {
        let mut words = Vec::new();
        write(&mut words);
        Target::default().apply(&node, 1, &words, &mut Vec::new()).unwrap_err().to_string()
    };
    let transfer = |place, action, pattern| {
        refusal(&|words| _ = wire::write_transfer(words, place, action, pattern))
    };

    assert_eq!(
        transfer(at(SegmentId::Board, size - 8), Action::Put, Pattern::Run(9)),
        format!("a request for 9 bytes at {} lies outside the status board of PE 0", size - 8),
    );
    let far = Pattern::Indexed { block: 8, indices: &[0, usize::MAX / 4] };
    assert!(transfer(at(SegmentId::Board, 8), Action::Get, far).contains("lies outside"));
    let absent = transfer(at(SegmentId::Device, 0), Action::Get, Pattern::Run(1));
    assert!(absent.ends_with("lies outside the device heap of PE 0"));
    let atomic = Atomic::new(AtomicOp::Set, Scalar::unsigned(8), 1);
    assert_eq!(
        refusal(&|words| wire::write_atomic(words, at(SegmentId::Board, 4), atomic, false)),
        "a request for an atomic of 8 bytes at 4 is misaligned",
    );
    assert_eq!(refusal(&|words| words.push(0)), "a request is garbled");
}

/// The manual works with these figures.
#[test]
fn windows_shrink_as_the_job_grows() {
    assert_eq!(Limits::for_job(256), Limits { window: 1 << 20, packet: 63 << 10 });
    assert_eq!(Limits::for_job(10_000), Limits { window: 26_843, packet: 13_424 });
    assert!(Limits::for_job(32_768).window * 32_768 <= FLOOD);
    assert_eq!(Limits::for_job(1 << 20), Limits { window: 8 << 10, packet: 4 << 10 });
}
