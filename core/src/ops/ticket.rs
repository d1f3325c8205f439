//! A first-come-first-served lock in 32 bits, which start as zero.
//!
//! The high half is the next ticket to draw, the low half the ticket being served. Both wrap, so at
//! most 65,535 may wait at once.
//!
//! This file is also compiled against loom's atomics, so it uses nothing else of the crate.

const DRAW: u32 = 1 << 16;

/// The lock's word. Updates are acquire-release and loads acquire, so that the release of one
/// holder pairs with the draw or the load by which the next learns of its turn.
pub(crate) trait Word {
    fn load(&self) -> u32;
    fn fetch_add(&self, value: u32) -> u32;
    fn add(&self, value: u32);
    fn compare_swap(&self, expected: u32, value: u32) -> bool;
}

/// A place in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket(pub(crate) u16);

impl Ticket {
    /// Joins the queue. Also says whether the lock was free, and is now held.
    #[inline(always)]
    pub(crate) fn draw(word: &impl Word) -> (Self, bool) {
        let seen = word.fetch_add(DRAW);
        let ticket = Self((seen >> 16) as u16);
        (ticket, ticket.0 == seen as u16)
    }

    /// Takes the lock if nobody holds or awaits it.
    pub(crate) fn draw_if_free(word: &impl Word) -> Option<Self> {
        let seen = word.load();
        let ticket = Self((seen >> 16) as u16);
        (ticket.0 == seen as u16 && word.compare_swap(seen, seen.wrapping_add(DRAW)))
            .then_some(ticket)
    }

    /// How many are still before this ticket. At zero it holds the lock.
    pub(crate) fn ahead(self, word: &impl Word) -> u16 {
        self.0.wrapping_sub(word.load() as u16)
    }

    /// Passes the lock on.
    #[inline(always)]
    pub(crate) fn release(self, word: &impl Word) {
        // When the low half wraps, its carry must not draw a ticket.
        word.add(if self.0 == u16::MAX { 1_u32.wrapping_sub(DRAW) } else { 1 });
    }
}
