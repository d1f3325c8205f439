//! The one protocol by which the PEs of a node meet.
//!
//! Each member has a mailbox of two posts, which only it writes. For round `r` it fills post
//! `r % 2` and then stamps it with `r`. No member leaves a round before all have come to it, so a
//! member that writes for round `r + 2` knows that all have come to `r + 1`, and are done reading
//! `r`. A post carries a tag that says which collective its writer is in.
//!
//! This file is also compiled against loom's atomics, so it uses nothing else of the crate.

use super::atomic::AtomicU64;
use super::atomic::Ordering::{Acquire, Relaxed, Release};

/// Two cache lines apart from its neighbours, since processors fetch lines in pairs.
#[derive(Default)]
#[repr(C, align(128))]
struct Post<D> {
    round: AtomicU64,
    tag: AtomicU64,
    data: D,
}

/// All zeroes before the first round, which is 1.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Mailbox<D>([Post<D>; 2]);

impl<D> Mailbox<D> {
    /// The last round that the owner came to. Only the owner may ask.
    pub(crate) fn last_round(&self) -> u64 {
        self.0[0].round.load(Relaxed).max(self.0[1].round.load(Relaxed))
    }
}

/// The members of a meeting, and how to wait for them.
pub(crate) trait Circle {
    type Data;
    fn members(&self) -> usize;
    fn me(&self) -> usize;
    fn mailbox(&self, member: usize) -> &Mailbox<Self::Data>;
    fn wait_for(&self, member: usize, arrived: impl Fn() -> bool);
    /// `member` came with another tag.
    fn mismatch(&self, member: usize) -> !;
}

/// One round. What it gives out may be read until this member comes to the next.
pub(crate) struct Meeting<'a, C> {
    pub(crate) circle: &'a C,
    pub(crate) round: u64,
    pub(crate) tag: u64,
}

impl<C> Clone for Meeting<'_, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for Meeting<'_, C> {}

impl<'a, C: Circle> Meeting<'a, C> {
    /// Each member waits for each other: one transfer of a cache line long, but quadratic in work.
    #[inline(always)]
    pub(crate) fn all_to_all(self, fill: impl FnOnce(&C::Data)) {
        self.post(fill);
        for member in (0..self.circle.members()).filter(|&member| member != self.circle.me()) {
            self.await_post(member);
        }
    }

    /// Member 0 waits for the others, and they for it: two transfers long, and linear in work. Its
    /// `fill` runs when all others have posted.
    #[inline]
    pub(crate) fn through_leader(self, fill: impl FnOnce(&C::Data)) {
        if self.circle.me() == 0 {
            (1..self.circle.members()).for_each(|member| self.await_post(member));
            self.post(fill);
        } else {
            self.post(fill);
            self.await_post(0);
        }
    }

    /// What `member` posted.
    #[inline(always)]
    pub(crate) fn data(self, member: usize) -> &'a C::Data {
        &self.post_of(member).data
    }

    #[inline(always)]
    fn post_of(self, member: usize) -> &'a Post<C::Data> {
        &self.circle.mailbox(member).0[(self.round % 2) as usize]
    }

    #[inline(always)]
    fn post(self, fill: impl FnOnce(&C::Data)) {
        let post = self.post_of(self.circle.me());
        fill(&post.data);
        post.tag.store(self.tag, Relaxed);
        // Pairs with the acquire in `await_post`. It publishes the post, and every earlier store.
        post.round.store(self.round, Release);
    }

    #[inline(always)]
    fn await_post(self, member: usize) {
        let post = self.post_of(member);
        self.circle.wait_for(member, || post.round.load(Acquire) == self.round);
        if post.tag.load(Relaxed) != self.tag {
            self.circle.mismatch(member);
        }
    }
}
