//! What every link must do, tried from PE 0 to itself.

use super::{BulkTransfer, Direction, Link, Tag, bytes};

fn finish(link: &mut dyn Link, transfers: &mut [BulkTransfer]) {
    while !transfers.iter_mut().all(|transfer| transfer.is_done(link)) {
        link.progress().unwrap();
    }
}

fn check(mut link: Box<dyn Link>) {
    let packets: Vec<Vec<usize>> = (1..100).map(|len| vec![len; len]).collect();
    let (mut large, mut copy) = (vec![7_u8; 3 << 20], vec![0_u8; 3 << 20]);
    let link = &mut *link;
    // SAFETY: every buffer outlives its request, and a packet is read before the next is asked for.
    unsafe {
        let sending =
            BulkTransfer::begin(link, 0, Direction::Send(Tag::ToTarget), &raw mut large[..]);
        let arriving =
            BulkTransfer::begin(link, 0, Direction::Receive(Tag::ToTarget), &raw mut copy[..]);
        let send = |words: &Vec<_>| {
            link.begin(
                0,
                Direction::Send(Tag::Packet),
                bytes(words.as_ptr(), size_of_val(&words[..])),
            )
        };
        let sends: Vec<_> = packets.iter().map(send).collect();
        for packet in &packets {
            let poll = || link.progress().map(|_| link.next_packet()).unwrap();
            let (sender, words) = std::iter::repeat_with(poll).flatten().next().unwrap();
            assert_eq!((sender, &*words), (0, &packet[..]));
        }
        finish(link, &mut [sending, arriving]);
        assert!(copy == large && link.next_packet().is_none());

        // Each begins elsewhere in a cache line, and finds its receive by its tag alone.
        let segments = Vec::from_iter((0..64).map(|it| (Tag::Message(it), usize::from(it) * 8193)));
        large.iter_mut().zip((0..251).cycle()).for_each(|(byte, value)| *byte = value);
        let mut begin = |way, start: *mut u8| BulkTransfer::begin(link, 0, way, bytes(start, 8193));
        let (from, to, mut transfers) = (large.as_mut_ptr(), copy.as_mut_ptr(), Vec::new());
        transfers.extend(segments.iter().map(|it| begin(Direction::Receive(it.0), to.add(it.1))));
        transfers
            .extend(segments.iter().rev().map(|it| begin(Direction::Send(it.0), from.add(it.1))));
        finish(link, &mut transfers);
        assert!(copy[..64 * 8193] == large[..64 * 8193]);
        large.fill(7);

        if let Some(last) = link.direct_tags().checked_sub(1) {
            let (from, to) = (bytes(large.as_ptr(), 1 << 20), bytes(copy.as_mut_ptr(), 1 << 20));
            let mut early = BulkTransfer::begin(link, 0, Direction::Send(Tag::Direct(last)), from);
            assert!(!early.is_done(link) && link.next_packet().is_none());
            let late = BulkTransfer::begin(link, 0, Direction::Receive(Tag::Direct(last)), to);
            finish(link, &mut [early, late]);
            assert!(*to == *from);
        }

        if let Some(rdma) = link.rdma() {
            let mut at = rdma.register(&raw mut large[..]).unwrap();
            let (mut five, mut seen) = ([5; 5], [0; 7]);
            at.address += 1001;
            let write = BulkTransfer::begin(link, 0, Direction::Write(at), &raw mut five);
            finish(link, &mut [write]);
            at.address -= 1;
            let read = BulkTransfer::begin(link, 0, Direction::Read(at), &raw mut seen);
            finish(link, &mut [read]);
            assert_eq!(seen, [7, 5, 5, 5, 5, 5, 7]);
        }
        link.close(sends);
    }
}

#[test]
#[cfg(feature = "mpi")]
fn mpi_does_what_a_link_must() {
    let universe = mpi::initialize().unwrap();
    check(Box::new(super::MpiLink::open(&universe.world(), 1024)));
}

#[test]
#[cfg(feature = "ofi")]
fn libfabric_does_what_a_link_must() {
    check(super::Provider::on_loopback().unwrap().open(&Alone, 1024).unwrap());
}

#[test]
fn tcp_does_what_a_link_must() {
    check(Box::new(super::TcpLink::open(&Alone, 0, 1024).unwrap()));
}

pub(super) struct Alone;

impl crate::base::AllGather for Alone {
    fn all_gather(&self, mine: &[u8]) -> Vec<u8> {
        mine.to_vec()
    }
}
