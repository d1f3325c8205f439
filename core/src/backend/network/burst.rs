//! Whether a record is sent at once, or is held so that it can share a packet.
//!
//! The first few records after a wait or a pause leave at once, since each may be the only one. So do
//! the first few that follow a fence, which mostly tell the target of the others. The rest are a burst,
//! and are held. Their packets leave when they are full, when any thread waits, or when a timer runs
//! out. That timer is short, and grows only as long as records keep coming.
//!
//! The messages of a long run of broadcasts are held too. PEs wait for those, so their timer never grows.

use std::time::{Duration, Instant};

use super::Envelope;

/// How many records are sent at once: in all, and to one PE. Two cover a put and its flag.
const EAGER: usize = 8;
const EAGER_TO_ONE: usize = 2;
const EAGER_AFTER_FENCES: usize = 2;

/// How many broadcasts in a row are sent at once. Together they take longer than a hold and its timer.
const EAGER_BROADCASTS: u32 = 16;

/// A pause takes one broadcast off the run for each such time. So the run outlasts the timer's own interruption.
const PAUSE_PER_BROADCAST: Duration = Duration::from_micros(4);

/// How long a packet is held: at first, and at most for every 128 PEs that the burst goes to. With
/// a fixed time, a burst to thousands of PEs would send each record alone.
const SHORTEST_HOLD: Duration = Duration::from_micros(20);
const LONGEST_HOLD: Duration = Duration::from_millis(1);
const PES_TO_A_HOLD: usize = 128;

/// A send that takes longer has been interrupted.
const LONGEST_SEND: Duration = Duration::from_micros(10);

/// Held records between two readings of the clock.
const RECORDS_TO_A_READING: u32 = 16;

pub(super) struct Burst {
    /// The targets of the records that have left at once, and how many more did so after a fence.
    eager: Vec<usize>,
    after_fences: usize,
    /// Whether a fence came before the record that is being issued.
    pub(super) is_fenced: bool,
    /// About when the last record was issued.
    latest: Instant,
    /// What a send takes. A program that pauses for longer loses little if each record goes alone.
    send_time: Duration,
    hold: Duration,
    held: u32,
    /// When the open packets must leave, if there are any.
    pub(super) deadline: Option<Instant>,
}

/// Broadcasts that a PE sends on one channel in quick succession, with no other collective between them.
#[derive(Default)]
pub(super) struct BroadcastRun {
    len: u32,
    /// The last message, and when the PE was done with that.
    last: Option<(Envelope, Instant)>,
}

impl BroadcastRun {
    /// Whether the message of `call` may be held.
    pub(super) fn holds(&mut self, call: Envelope, now: Instant) -> bool {
        let longer = |(last, at): (Envelope, Instant)| {
            let calls = call.number.wrapping_sub(last.number);
            let lost = (now - at).div_duration_f32(PAUSE_PER_BROADCAST) as u32;
            (last.channel == call.channel && calls <= 1)
                .then(|| (self.len + calls as u32).min(3 * EAGER_BROADCASTS).saturating_sub(lost))
        };
        self.len = self.last.and_then(longer).unwrap_or(0);
        self.len >= EAGER_BROADCASTS
    }

    pub(super) fn note(&mut self, call: Envelope, now: Instant) {
        self.last = Some((call, now));
    }
}

impl Burst {
    pub(super) fn new() -> Self {
        let (eager, after_fences, is_fenced, held, deadline) = Default::default();
        let (latest, send_time, hold) = (Instant::now(), LONGEST_SEND, SHORTEST_HOLD);
        Self { eager, after_fences, is_fenced, latest, send_time, hold, held, deadline }
    }

    /// The time, if a record to `pe` may leave at once.
    #[inline]
    pub(super) fn admits(&mut self, pe: usize) -> Option<Instant> {
        let is_notice = self.is_fenced && self.after_fences < EAGER_AFTER_FENCES;
        if self.deadline.is_some() && !is_notice {
            return None;
        }
        let now = Instant::now();
        if self.deadline.is_none() && now - self.latest > self.send_time {
            self.end();
        }
        (is_notice || self.has_room(pe)).then_some(now)
    }

    fn has_room(&self, pe: usize) -> bool {
        self.eager.len() < EAGER && self.eager.iter().filter(|&&to| to == pe).count() < EAGER_TO_ONE
    }

    /// Notes that a record to `pe`, which was admitted at `began`, has left with all held before it.
    /// Gives the time.
    pub(super) fn note_sent(&mut self, pe: usize, began: Instant) -> Instant {
        match self.deadline.take().is_none() && self.has_room(pe) {
            true => self.eager.push(pe),
            false => self.after_fences += 1,
        }
        (self.latest, self.is_fenced) = (Instant::now(), false);
        self.send_time = (self.send_time * 7 + (self.latest - began).min(LONGEST_SEND)) / 8;
        self.latest
    }

    /// Notes that a record is held. Gives the deadline if it is the first.
    #[inline]
    pub(super) fn note_held(&mut self) -> Option<Instant> {
        (self.held, self.is_fenced) = (self.held.wrapping_add(1), false);
        if self.deadline.is_none() || self.held.is_multiple_of(RECORDS_TO_A_READING) {
            self.latest = Instant::now();
        }
        self.deadline.is_none().then(|| *self.deadline.insert(self.latest + self.hold))
    }

    /// Notes that a message is held from `now` on, and gives the deadline.
    pub(super) fn note_held_message(&mut self, now: Instant) -> Instant {
        let latest = now + SHORTEST_HOLD;
        *self.deadline.insert(self.deadline.map_or(latest, |deadline| deadline.min(latest)))
    }

    /// Notes that the timer has sent the packets to so many `pes`.
    pub(super) fn note_timeout(&mut self, pes: usize) {
        let goes_on =
            self.deadline.take().is_some_and(|deadline| self.latest + self.hold / 2 >= deadline);
        let longest = LONGEST_HOLD * pes.div_ceil(PES_TO_A_HOLD).max(1) as u32;
        self.hold = if goes_on { longest.min(self.hold * 2) } else { SHORTEST_HOLD };
        self.latest = Instant::now();
    }

    /// Notes a wait or a pause. Says whether packets are held, which the caller then sends.
    #[inline]
    pub(super) fn end(&mut self) -> bool {
        self.eager.clear();
        self.after_fences = 0;
        let is_holding = self.deadline.take().is_some();
        if is_holding {
            // A program that ends its bursts by a wait has little use for the timer.
            self.hold = self.hold.max(LONGEST_HOLD.min(self.hold * 2));
        }
        is_holding
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unbroken_run_of_broadcasts_is_held() {
        let now = Instant::now();
        let (next, us) = (Envelope { channel: 7, number: 1000, tag: 0 }, Duration::from_micros);
        for (call, pause, is_held) in [
            (next, us(100), true),
            (next, us(150), false),
            (Envelope { number: 1001, ..next }, us(0), false),
            (Envelope { channel: 8, ..next }, us(0), false),
        ] {
            let mut run = BroadcastRun::default();
            // Each call has a message for each of three children.
            for number in (0..next.number).flat_map(|number| [number; 3]) {
                assert_eq!(run.holds(Envelope { number, ..next }, now), number >= 16);
                run.note(Envelope { number, ..next }, now);
            }
            assert_eq!(run.holds(call, now + pause), is_held);
        }
    }
}
