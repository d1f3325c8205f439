//! The link over plain TCP. It needs no library, so every build has it.
//!
//! Two PEs share one connection, from the first message of either on. So messages stay in order, and TCP's
//! acknowledgements ride on the answers. The PE with the lower number opens it. The other asks for it, by connecting and
//! closing again. A connection begins with a secret that the job's PEs share, and then carries a [`stream`] of
//! messages. It is not encrypted.

mod stream;

use std::collections::VecDeque;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::event::Timespec;
use rustix::event::epoll::{self, Event, EventData, EventFlags};

use super::{Direction, Link, LinkRequest};
use crate::base::{ANY_ADDRESS, AllGatherExt, Contact, Error, Result, system};
use crate::memory::fork::Uninherited;
use stream::{Arrivals, Departures, GREETING, Reading, TAG_BITS};

/// How long each of a machine's addresses may take to answer.
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// The most connections that have yet to show the secret. Beyond that, the oldest is closed.
const MOST_STRANGERS: usize = 256;
/// The polls that read only the socket that was last used, between two that look at all. That spares a system call.
const DIRECT_POLLS: u32 = 3;
/// In place of a socket's number.
const LISTENER: u64 = u64::MAX;
/// In a request, in place of the tag of a receive.
const SEND: usize = (1 << TAG_BITS) - 1;
const PE_BITS: usize = 20;
/// Where a request has its number, which wraps.
const NUMBER_SHIFT: usize = TAG_BITS + PE_BITS;

struct Socket {
    stream: Uninherited<TcpStream>,
    /// Until it has shown the secret, as much of its greeting as has come.
    peer: Result<usize, Vec<u8>>,
}

#[derive(Default)]
struct TcpPeer {
    /// The socket that this PE sends on, and whether that is watched for room.
    socket: Option<(u64, bool)>,
    has_been_asked: bool,
    departures: Departures,
    arrivals: Arrivals,
}

pub(crate) struct TcpLink {
    me: usize,
    secret: [u8; 16],
    contacts: Vec<Contact>,
    listener: Uninherited<TcpListener>,
    events: OwnedFd,
    sockets: FxHashMap<u64, Socket>,
    opened: u64,
    strangers: VecDeque<u64>,
    peers: FxHashMap<usize, TcpPeer>,
    reading: Reading,
    /// The socket that was last used, and the polls that may still read only that.
    recent: u64,
    direct_polls: u32,
    failure: Option<Error>,
}

// SAFETY: whoever begins a request lends its buffer to any thread.
unsafe impl Send for TcpLink {}

impl TcpLink {
    /// Collective over the job's `pes`, of which this is number `me`. Packets have up to `packet` bytes.
    pub(crate) fn open(
        pes: &(impl AllGatherExt + ?Sized),
        me: usize,
        packet: usize,
    ) -> Result<Self> {
        let listen = || {
            let (listener, events) =
                (TcpListener::bind(ANY_ADDRESS)?, epoll::create(epoll::CreateFlags::CLOEXEC)?);
            // All PEs may come at once. Linux cuts this to its own limit.
            rustix::net::listen(&listener, i32::MAX)?;
            listener.set_nonblocking(true)?;
            epoll::add(&events, &listener, EventData::new_u64(LISTENER), EventFlags::IN)?;
            io::Result::Ok((
                Contact::here(listener.local_addr()?.port()),
                Uninherited::new(listener),
                events,
            ))
        };
        let (contact, listener, events) =
            pes.agree(listen().map_err(|cause| Error::system("listen for other nodes", cause)))?;
        let (secret, contacts, reading) =
            (pes.gather(system::random::<16>())[0], pes.gather(contact), Reading::new(packet));
        let (sockets, opened, strangers, peers, failure) = Default::default();
        Ok(Self {
            me,
            secret,
            contacts,
            listener,
            events,
            sockets,
            opened,
            strangers,
            peers,
            reading,
            recent: LISTENER,
            direct_polls: 0,
            failure,
        })
    }

    fn add(&mut self, stream: TcpStream, peer: Result<usize, Vec<u8>>) -> io::Result<u64> {
        self.opened += 1;
        stream.set_nonblocking(true).and_then(|()| stream.set_nodelay(true))?;
        epoll::add(&self.events, &stream, EventData::new_u64(self.opened), EventFlags::IN)?;
        self.sockets.insert(self.opened, Socket { stream: Uninherited::new(stream), peer });
        Ok(self.opened)
    }

    /// The other machine's kernel answers by itself, so this waits for no PE.
    fn connect(&self, pe: usize) -> io::Result<TcpStream> {
        let mut tries = self.contacts[pe]
            .candidates(&self.contacts[self.me])
            .into_iter()
            .map(|to| TcpStream::connect_timeout(&to, CONNECT_TIME));
        let mut stream = tries
            .next()
            .expect("there is an address")
            .or_else(|cause| tries.find_map(Result::ok).ok_or(cause))?;
        io::Write::write_all(&mut stream, &[&self.secret[..], &self.me.to_le_bytes()].concat())?;
        Ok(stream)
    }

    /// Opens the connection to `pe` or asks for it, unless either has been done.
    fn seek_connection(&mut self, pe: usize) -> io::Result<()> {
        let peer = self.peers.entry(pe).or_default();
        if peer.socket.is_some() || std::mem::replace(&mut peer.has_been_asked, true) {
            return Ok(());
        }
        let stream = self.connect(pe)?;
        if self.me <= pe {
            let number = self.add(stream, Ok(pe))?;
            self.peers.entry(pe).or_default().socket = Some((number, false));
        }
        Ok(())
    }

    /// Sends what it can of the messages to `pe`.
    fn write(&mut self, pe: usize) -> io::Result<()> {
        let peer = self.peers.get_mut(&pe).expect("it has messages or a socket");
        let Some((number, was_watched)) = peer.socket else { return Ok(()) };
        let stream = &*self.sockets.get(&number).ok_or(io::ErrorKind::ConnectionReset)?.stream;
        let is_full = !peer.departures.write(stream)?;
        if is_full != was_watched {
            let flags = if is_full { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
            epoll::modify(&self.events, stream, EventData::new_u64(number), flags)?;
        }
        (peer.socket, self.recent) = (Some((number, is_full)), number);
        Ok(())
    }

    fn accept(&mut self) -> io::Result<()> {
        let stream = match self.listener.accept() {
            // Strangers must not use up the descriptors that the PEs need.
            Err(cause) if cause.raw_os_error() == Some(libc::EMFILE) => {
                return self.strangers.pop_front().map(|oldest| self.remove(oldest)).ok_or(cause);
            }
            Err(_) => return Ok(()),
            Ok((stream, _)) => stream,
        };
        if self.strangers.len() == MOST_STRANGERS {
            self.strangers.pop_front().inspect(|&oldest| self.remove(oldest));
        }
        let number = self.add(stream, Err(Vec::new()))?;
        self.strangers.push_back(number);
        self.greet(number);
        Ok(())
    }

    fn remove(&mut self, number: u64) {
        // A forked child may still have the socket open, which would keep it in the set.
        self.sockets
            .remove(&number)
            .inspect(|socket| _ = epoll::delete(&self.events, &*socket.stream));
    }

    /// Reads from a stranger, which stays one only while its greeting is incomplete.
    fn greet(&mut self, number: u64) {
        let Some(Socket { stream, peer: Err(bytes) }) = self.sockets.get_mut(&number) else {
            return;
        };
        let read = io::Read::read_to_end(
            &mut io::Read::take(&**stream, (GREETING - bytes.len()) as u64),
            bytes,
        );
        if read.is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock) {
            return;
        }
        self.strangers.retain(|&other| other != number);
        // Whole words are compared, so that the time taken tells nothing.
        let is_right = |secret: &[u8; 16]| {
            u128::from_ne_bytes(*secret) ^ u128::from_ne_bytes(self.secret) == 0
        };
        let pe = bytes
            .split_first_chunk()
            .filter(|(secret, _)| is_right(secret))
            .and_then(|(_, pe)| pe.try_into().ok());
        let Some(pe) = pe.map(usize::from_le_bytes).filter(|&pe| pe < self.contacts.len()) else {
            return self.remove(number);
        };
        let done = if pe > self.me {
            self.remove(number);
            self.seek_connection(pe)
        } else {
            self.sockets.get_mut(&number).expect("it has just been read").peer = Ok(pe);
            self.peers.entry(pe).or_default().socket.get_or_insert((number, false));
            self.write(pe)
        };
        self.note_failure(pe, done);
    }

    fn note_failure(&mut self, pe: usize, result: io::Result<()>) {
        if let Err(cause) = result {
            self.failure
                .get_or_insert(Error::system(format_args!("send to PE {pe} over TCP"), cause));
        }
    }

    /// Says whether anything has come.
    fn read(&mut self, number: u64) -> bool {
        let Some(&Socket { ref stream, peer: Ok(pe) }) = self.sockets.get(&number) else {
            return false;
        };
        let peer = self.peers.get_mut(&pe).expect("a socket's PE is known");
        // A PE that has ended closes its connections. If it has died, its launcher says so.
        let len = self.reading.read(stream, pe, &mut peer.arrivals);
        match len {
            Some(_) => self.recent = number,
            None => self.remove(number),
        }
        len != Some(0)
    }

    fn serve(&mut self, number: u64, flags: EventFlags) {
        self.greet(number);
        if flags != EventFlags::OUT {
            self.read(number);
        }
        if flags.contains(EventFlags::OUT)
            && let Some(&Socket { peer: Ok(pe), .. }) = self.sockets.get(&number)
        {
            let written = self.write(pe);
            self.note_failure(pe, written);
        }
    }
}

impl Link for TcpLink {
    fn longest_message(&self) -> usize {
        1 << 40
    }

    /// A request is its PE, its kind, and its number among those of both.
    unsafe fn begin(&mut self, pe: usize, way: Direction, data: *mut [u8]) -> LinkRequest {
        let peer = self.peers.entry(pe).or_default();
        let (kind, number) = match way {
            // SAFETY: the caller vouches for the data.
            Direction::Receive(tag) => (tag.index(), unsafe { peer.arrivals.post(tag, data) }),
            Direction::Send(tag) => {
                // SAFETY: as above.
                let number = unsafe { peer.departures.push(tag, data) };
                if peer.socket.is_none_or(|(_, is_full)| !is_full) && self.failure.is_none() {
                    let written = self.seek_connection(pe).and_then(|()| self.write(pe));
                    self.note_failure(pe, written);
                }
                (SEND, number)
            }
            Direction::Write(_) | Direction::Read(_) => unreachable!("it has no RDMA"),
        };
        LinkRequest(number << NUMBER_SHIFT | pe << TAG_BITS | kind)
    }

    fn progress(&mut self) -> Result<bool> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if self.reading.has_packet() {
            return Ok(false);
        }
        if let Some(left) = self.direct_polls.checked_sub(1) {
            self.direct_polls = left;
            return Ok(self.read(self.recent));
        }
        self.direct_polls = DIRECT_POLLS;
        let mut events = [Event { flags: EventFlags::empty(), data: EventData::new_u64(0) }; 16];
        let count =
            epoll::wait(&self.events, &mut events[..], Some(&Timespec::default())).unwrap_or(0);
        for &Event { flags, data, .. } in &events[..count] {
            match data.u64() {
                LISTENER => self
                    .accept()
                    .map_err(|cause| Error::system("accept another node's connection", cause))?,
                number => self.serve(number, flags),
            }
        }
        Ok(count > 0)
    }

    fn is_done(&mut self, &mut LinkRequest(request): &mut LinkRequest) -> bool {
        let peer = &self.peers[&((request >> TAG_BITS) % (1 << PE_BITS))];
        let done = match request % (1 << TAG_BITS) {
            SEND => peer.departures.sent,
            tag => peer.arrivals.received(tag),
        };
        (done as i32).wrapping_sub((request >> NUMBER_SHIFT) as i32) > 0
    }

    fn next_packet(&mut self) -> Option<(usize, *const [usize])> {
        self.reading.next_packet()
    }

    fn wait_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.events.as_fd())
    }

    fn may_sleep(&mut self) -> bool {
        self.direct_polls = 0;
        !self.reading.has_packet() && self.failure.is_none()
    }

    fn close(&mut self, mut last: Vec<LinkRequest>) {
        while !last.iter_mut().all(|request| self.is_done(request)) && self.progress().is_ok() {
            self.next_packet();
        }
        self.sockets.clear();
        _ = rustix::net::shutdown(&*self.listener, rustix::net::Shutdown::Both);
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::Alone;
    use super::super::{Tag, bytes};
    use super::*;

    #[test]
    fn two_pes_share_one_connection_whoever_sends_first() {
        for senders in [&[0][..], &[1], &[0, 1], &[1, 0]] {
            let mut links = [0, 1].map(|me| TcpLink::open(&Alone, me, 1024).unwrap());
            let (contacts, secret) = (links.each_ref().map(|it| it.contacts[0]), links[0].secret);
            links.iter_mut().for_each(|it| (it.contacts, it.secret) = (contacts.into(), secret));
            for &pe in senders {
                // SAFETY: the word is a constant.
                unsafe { links[pe].begin(1 - pe, Direction::Send(Tag::Packet), bytes(&7_u64, 8)) };
            }
            let mut heard = 0;
            while heard < senders.len() || links.iter().any(|it| it.sockets.len() != 1) {
                for (me, link) in links.iter_mut().enumerate() {
                    link.progress().unwrap();
                    heard += link.next_packet().inspect(|it| assert_eq!(it.0, 1 - me)).iter().len();
                }
            }
            let [low, high] =
                links.each_ref().map(|it| &it.sockets.values().next().unwrap().stream);
            assert_eq!(low.local_addr().unwrap().port(), high.peer_addr().unwrap().port());
        }
    }
}
