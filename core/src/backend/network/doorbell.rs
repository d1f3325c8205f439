//! Wakes another PE, on a link that has no descriptor to sleep on. MPI has none, and neither has
//! libfabric's link over TCP.
//!
//! The doorbell is an empty UDP datagram, sent just after a packet. It says nothing but that polling
//! is worth while, so a stray one does no harm, and a lost one only delays. It costs a system call, and
//! is left out while the target is known to poll: its packets say whether its program tends to be
//! outside the library.

use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use crate::base::{ANY_ADDRESS, AllGatherExt, Contact, Error, Result};

/// For this long after its last packet, a PE that was not away is sure to poll again soon.
const TRUSTED: Duration = Duration::from_micros(200);

/// Until then, a PE that waits for a collective's message is awake, unless it shares its processor.
const ASLEEP: Duration = Duration::from_millis(20);

/// RDMA that is in flight for this long rings, whether or not it has before.
const RING_AGAIN: Duration = Duration::from_micros(100);

/// After such a ring, so many operations ring as they begin.
const EARLY_RINGS: u32 = 128;

/// RDMA brings no packet back, so only its speed shows whether the target polls.
#[derive(Clone, Copy)]
struct RdmaRings {
    began: Instant,
    due: Instant,
    early: u32,
}

#[derive(Clone, Copy, Default)]
struct Neighbour {
    address: Option<SocketAddr>,
    /// When its last packet came, and whether that said that it is away.
    heard: Option<(Instant, bool)>,
    /// When it was last sent a collective's message.
    messaged: Option<Instant>,
    rdma: Option<RdmaRings>,
}

pub(crate) struct Doorbell {
    socket: UdpSocket,
    own: Contact,
    /// By world PE.
    contacts: Vec<Contact>,
    neighbours: Vec<Neighbour>,
    postponed: Vec<usize>,
}

impl Doorbell {
    /// Collective over the job's PEs.
    pub(crate) fn open(pes: &(impl AllGatherExt + ?Sized)) -> Result<Self> {
        let bind = || {
            let socket = UdpSocket::bind(ANY_ADDRESS)?;
            socket.set_nonblocking(true)?;
            std::io::Result::Ok((Contact::here(socket.local_addr()?.port()), socket))
        };
        let (own, socket) =
            pes.agree(bind().map_err(|cause| Error::system("open a UDP socket", cause)))?;
        let contacts = pes.gather(own);
        let neighbours = vec![Neighbour::default(); contacts.len()];
        Ok(Self { socket, own, contacts, neighbours, postponed: Vec::new() })
    }

    pub(super) fn note_packet(&mut self, from: usize, is_away: bool) {
        self.neighbours[from].heard = Some((Instant::now(), is_away));
    }

    /// Tells `pe`, if need be, of a packet that it must see even if its program makes no call.
    pub(super) fn ring(&mut self, pe: usize) {
        self.postponed.pop_if(|&mut last| last == pe);
        if self.neighbours[pe].heard.is_none_or(|(at, is_away)| is_away || at.elapsed() >= TRUSTED)
        {
            self.send(pe);
        }
    }

    /// Tells `pe` of a collective's message, if it may have waited for long enough to go to sleep.
    #[inline]
    pub(super) fn ring_for_message(&mut self, pe: usize, now: Instant) {
        if self.neighbours[pe].messaged.replace(now).is_none_or(|at| now - at >= ASLEEP) {
            self.send(pe);
        }
    }

    fn send(&mut self, pe: usize) {
        let address = &mut self.neighbours[pe].address;
        let address = address.get_or_insert_with(|| self.contacts[pe].candidates(&self.own)[0]);
        _ = self.socket.send_to(&[], *address);
    }

    /// [`Self::ring`] at the next poll, for data that a flag will mostly follow. Linux makes a thread
    /// wait for a busy processor if it wakes twice in quick succession.
    pub(super) fn ring_later(&mut self, pe: usize) {
        if self.postponed.last() != Some(&pe) {
            self.postponed.push(pe);
        }
    }

    #[inline]
    pub(super) fn ring_postponed(&mut self) {
        while let Some(&pe) = self.postponed.last() {
            self.ring(pe);
        }
    }

    /// For each poll while RDMA to `pe` is in flight, of which this may be the first. A provider in
    /// software moves it on only while the target polls, and the target cannot see that it is not done.
    pub(super) fn ring_for_rdma(&mut self, pe: usize, is_first: bool) {
        let (rdma, now) = (&mut self.neighbours[pe].rdma, Instant::now());
        let after_silence = rdma.is_none_or(|rings| now > rings.began + TRUSTED);
        let rings = rdma.get_or_insert(RdmaRings { began: now, due: now, early: 0 });
        let must_ring = if is_first {
            (rings.began, rings.due, rings.early) =
                (now, now + RING_AGAIN, rings.early.saturating_sub(1));
            after_silence || rings.early > 0
        } else if now >= rings.due {
            (rings.due, rings.early) =
                (now + RING_AGAIN.max((now - rings.began) / 32), EARLY_RINGS);
            true
        } else {
            false
        };
        if must_ring {
            self.ring(pe);
        }
    }

    /// Takes the rings so far. What they tell of must be polled for afterwards.
    pub(super) fn clear(&mut self) {
        // The bound keeps a flood from holding this thread.
        _ = (0..64).all(|_| self.socket.recv(&mut []).is_ok());
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
