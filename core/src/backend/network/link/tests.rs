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

struct Alone;

impl crate::base::AllGather for Alone {
    fn all_gather(&self, mine: &[u8]) -> Vec<u8> {
        mine.to_vec()
    }
}
