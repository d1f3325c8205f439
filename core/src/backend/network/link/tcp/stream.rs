//! Turns messages into a stream of bytes, and back. Long data goes between the socket and its own buffer.
//!
//! A message is a word with its length, tag and padding, then that padding, and then its bytes. Padding keeps long data where
//! it is within a cache line, as the kernel copies it to the start of a page. AMD's Zen 3 is slow if that moves it up by a
//! few bytes.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::TcpStream;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, recv, sendmsg};

use crate::backend::network::link::{Tag, bytes};
use crate::memory::processor::LINE;

/// The bytes of the secret and of the sender's number.
pub(super) const GREETING: usize = 24;
pub(super) const TAG_BITS: usize = 12;
const HEADER: usize = size_of::<usize>();
/// Shorter messages are read together, and then copied.
const READ_AHEAD: usize = 4096;

/// The messages to one PE.
#[derive(Default)]
pub(super) struct Departures {
    queue: VecDeque<([u8; HEADER], *mut [u8])>,
    /// The bytes of the first that have left.
    written: usize,
    pub(super) sent: usize,
}

impl Departures {
    /// Gives the message's number.
    ///
    /// # Safety
    /// `data` must be valid until the message has been sent.
    pub(super) unsafe fn push(&mut self, tag: Tag, data: *mut [u8]) -> usize {
        let padding = if data.len() < READ_AHEAD { 0 } else { (data.addr() - HEADER) % LINE };
        let header = (data.len() << TAG_BITS | tag.index()) << u8::BITS | padding;
        self.queue.push_back((header.to_le_bytes(), data));
        self.sent + self.queue.len() - 1
    }

    /// Says whether all have left.
    pub(super) fn write(&mut self, stream: &TcpStream) -> io::Result<bool> {
        while let Some(&(header, data)) = self.queue.front() {
            let padding = &[0; LINE][..header[0].into()];
            // SAFETY: the caller of `push` vouches for the data.
            let mut parts = [&header[..], padding, unsafe { &*data }].map(IoSlice::new);
            let mut parts = &mut parts[..];
            IoSlice::advance_slices(&mut parts, self.written);
            match sendmsg(stream, parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL) {
                Err(Errno::AGAIN | Errno::INTR) => return Ok(false),
                written => self.written += written?,
            }
            if self.written < HEADER + padding.len() + data.len() {
                return Ok(false);
            }
            self.queue.pop_front();
            (self.written, self.sent) = (0, self.sent + 1);
        }
        Ok(true)
    }
}

/// The messages from one PE with one tag.
#[derive(Default)]
struct Matching {
    posted: VecDeque<*mut [u8]>,
    /// Those that came before their receives.
    early: VecDeque<(Vec<usize>, usize)>,
    received: usize,
}

/// The message that is arriving. It goes to `own` while it has no receive.
struct Arriving {
    tag: usize,
    len: usize,
    filled: usize,
    own: Option<Vec<usize>>,
}

/// The messages from one PE.
#[derive(Default)]
pub(super) struct Arrivals {
    by_tag: Vec<Matching>,
    header: Vec<u8>,
    arriving: Option<Arriving>,
}

impl Arrivals {
    fn matching(&mut self, tag: usize) -> &mut Matching {
        self.by_tag.resize_with(self.by_tag.len().max(tag + 1), Matching::default);
        &mut self.by_tag[tag]
    }

    /// Gives the receive's number.
    ///
    /// # Safety
    /// `data` must be valid until it is done.
    pub(super) unsafe fn post(&mut self, tag: Tag, data: *mut [u8]) -> usize {
        let matching = self.matching(tag.index());
        let number = matching.received + matching.posted.len();
        // SAFETY: the caller vouches for the data, and the words have that many bytes.
        let copy = |words: Vec<usize>, len: usize| unsafe {
            data.cast::<u8>().copy_from(words.as_ptr().cast(), len.min(data.len()))
        };
        if let Some((words, len)) = matching.early.pop_front() {
            copy(words, len);
            matching.received += 1;
            return number;
        }
        matching.posted.push_back(data);
        if let Some(arriving) =
            self.arriving.as_mut().filter(|it| it.tag == tag.index() && it.len <= data.len())
        {
            arriving.own.take().into_iter().for_each(|words| copy(words, arriving.filled));
        }
        number
    }

    pub(super) fn received(&self, tag: usize) -> usize {
        self.by_tag[tag].received
    }

    /// Where the rest of the arriving message goes.
    fn room(&mut self) -> Option<*mut [u8]> {
        let Arriving { tag, len, filled, own } = self.arriving.as_mut()?;
        let start = own.as_mut().map_or_else(
            || self.by_tag[*tag].posted[0].cast::<u8>(),
            |words| words.as_mut_ptr().cast(),
        );
        Some(bytes(start.wrapping_add(*filled), *len - *filled))
    }
}

/// What all of a link's sockets are read with.
pub(super) struct Reading {
    longest_packet: usize,
    ahead: Box<[u8]>,
    packets: VecDeque<(usize, Vec<usize>)>,
    /// The packet that has been given out, and buffers for others.
    lent: Vec<usize>,
    spares: Vec<Vec<usize>>,
}

impl Reading {
    pub(super) fn new(longest_packet: usize) -> Self {
        let (packets, lent, spares) = Default::default();
        Self { longest_packet, ahead: vec![0; READ_AHEAD].into(), packets, lent, spares }
    }

    pub(super) fn has_packet(&self) -> bool {
        !self.packets.is_empty()
    }

    pub(super) fn next_packet(&mut self) -> Option<(usize, *const [usize])> {
        let (pe, words) = self.packets.pop_front()?;
        self.spares.push(std::mem::replace(&mut self.lent, words));
        self.spares.truncate(4);
        Some((pe, &raw const self.lent[..]))
    }

    /// Reads what `pe` has sent, up to about the end of a packet. Gives its length, unless the connection is over.
    pub(super) fn read(
        &mut self,
        stream: &TcpStream,
        pe: usize,
        from: &mut Arrivals,
    ) -> Option<usize> {
        let mut total = 0;
        for packets in std::iter::repeat_n(self.packets.len(), 8) {
            let direct = from.room().filter(|room| room.len() >= READ_AHEAD);
            let to = direct.unwrap_or(&raw mut self.ahead[..]);
            // SAFETY: the bytes are this link's, or those of a receive that is not done.
            let room = unsafe { &mut *(to as *mut [MaybeUninit<u8>]) };
            let len = match recv(stream, room, RecvFlags::empty()) {
                Err(Errno::AGAIN | Errno::INTR) => break,
                Err(_) | Ok((_, 0)) => return None,
                Ok((_, len)) => len,
            };
            match direct {
                Some(_) => self.advance(pe, from, len),
                None => self.consume(pe, from, len)?,
            }
            total += len;
            if len < to.len() || self.packets.len() > packets {
                break;
            }
        }
        Some(total)
    }

    /// Takes in the first `len` bytes that were read ahead. `None` if they make no sense.
    fn consume(&mut self, pe: usize, from: &mut Arrivals, len: usize) -> Option<()> {
        let mut at = 0;
        while at < len {
            if let Some(room) = from.room() {
                let part = room.len().min(len - at);
                // SAFETY: both have that many bytes.
                unsafe { room.cast::<u8>().copy_from(self.ahead[at..].as_ptr(), part) };
                self.advance(pe, from, part);
                at += part;
                continue;
            }
            let padded = HEADER + usize::from(*from.header.first().unwrap_or(&self.ahead[at]));
            let part = (padded - from.header.len()).min(len - at);
            from.header.extend(&self.ahead[at..at + part]);
            at += part;
            if from.header.len() == padded {
                let header = usize::from_le_bytes(*from.header.first_chunk()?) >> u8::BITS;
                from.header.clear();
                from.arriving =
                    Some(self.begin(header % (1 << TAG_BITS), header >> TAG_BITS, from)?);
                self.advance(pe, from, 0);
            }
        }
        Some(())
    }

    fn begin(&mut self, tag: usize, len: usize, from: &mut Arrivals) -> Option<Arriving> {
        let own = match from.matching(tag).posted.front() {
            Some(posted) => (len <= posted.len()).then_some(None)?,
            None if tag == Tag::Packet.index() && len > self.longest_packet => return None,
            None => {
                let mut words = self.spares.pop().unwrap_or_default();
                words.clear();
                words.try_reserve(len.div_ceil(HEADER)).ok()?;
                Some(words)
            }
        };
        Some(Arriving { tag, len, filled: 0, own })
    }

    /// Notes `len` more bytes of the arriving message.
    fn advance(&mut self, pe: usize, from: &mut Arrivals, len: usize) {
        let is_whole = |it: &mut Arriving| {
            it.filled += len;
            it.filled == it.len
        };
        let Some(Arriving { tag, len, own, .. }) = from.arriving.take_if(is_whole) else { return };
        let matching = &mut from.by_tag[tag];
        match own {
            Some(mut words) if tag == Tag::Packet.index() => {
                // SAFETY: those words have arrived.
                unsafe { words.set_len(len / HEADER) };
                self.packets.push_back((pe, words));
            }
            Some(words) => matching.early.push_back((words, len)),
            None => (_, matching.received) = (matching.posted.pop_front(), matching.received + 1),
        }
    }
}
