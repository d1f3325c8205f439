//! Finds members that are in different collectives, and says which those are.
//!
//! Each mailbox entry and message has its call's tag, which its reader compares. Two cases need more. A member
//! may leave a broadcast before it has heard from the others. It then learns of a mismatch in its next collective,
//! and so each thread keeps its last such call. And members may wait for each other with nothing sent. So a long
//! wait shows its call in the PE's status, and compares that of the PE that it waits for.

use std::cell::Cell;
use std::panic::Location;

use super::{Signature, Task};
use crate::backend::network::{Envelope, StrayMessage};
use crate::base::mix;

/// The bits of a call's word that hold its [`key`]. The others come from its team and its number there.
const KEY_BITS: u64 = (1 << 24) - 1;

/// One member's call.
#[derive(Clone, Copy)]
pub(super) struct CallRecord {
    pub(super) name: &'static str,
    pub(super) signature: Signature,
    pub(super) site: &'static Location<'static>,
    pub(super) envelope: Envelope,
}

thread_local! {
    /// The last call that this thread has left without having heard from all members.
    pub(super) static LEFT_EARLY: Cell<Option<CallRecord>> = const { Cell::new(None) };
}

/// What a call has in common with every equal call on its team.
fn key(envelope: Envelope) -> u64 {
    mix(envelope.channel, envelope.tag) & KEY_BITS
}

/// A call in one word, for the status.
fn word_of(envelope: Envelope) -> u64 {
    mix(mix(1, envelope.channel), envelope.number) & !KEY_BITS | key(envelope)
}

impl Task<'_> {
    /// A line for the call, one for the team's calls before it, and one by which [`Self::end_in_mismatch`] finds
    /// either that call or the last one that was left early.
    #[cold]
    pub(super) fn describe(&self) -> String {
        let team = if self.is_on_world() { String::new() } else { format!(" in {}", self.team) };
        // SAFETY: this thread has the team to itself.
        let earlier = unsafe { (*self.team.collectives.history.get()).earlier() };
        let earlier: Vec<_> =
            earlier.map(|(name, site)| format!("{name}{}", self.job.earlier_at(site))).collect();
        let (name, signature, origin) = (self.name, self.signature, self.team.origin.words());
        let left = LEFT_EARLY
            .get()
            .map(|it| format!("{:06x} {}", key(it.envelope), self.describe_left(it)));
        format!(
            "{name}{signature}{team}{origin}{}\n{}\n{:06x} {}",
            self.job.at(self.site),
            earlier.join(", "),
            key(self.envelope()),
            left.unwrap_or_default()
        )
    }

    fn describe_left(&self, call: CallRecord) -> String {
        let CallRecord { name, signature, site, envelope } = call;
        let is_ours = envelope.channel == self.team.channel();
        let team = if is_ours && !self.is_on_world() {
            format!(" in {}", self.team)
        } else {
            String::new()
        };
        let origin = if is_ours { self.team.origin.words() } else { "" };
        format!("{name}{signature}{team}{origin}{}", self.job.earlier_at(site))
    }

    /// Ends the job because world PE `other` came with the envelope `theirs`, to this call or another.
    #[cold]
    pub(super) fn end_in_mismatch(&self, other: usize, theirs: Envelope) -> ! {
        let is_that_call = |it: &CallRecord| {
            (it.envelope.channel, it.envelope.number) == (theirs.channel, theirs.number)
        };
        let ours = match LEFT_EARLY.get().filter(is_that_call) {
            _ if theirs.number >= self.envelope().number => self.describe(),
            Some(call) => self.describe_left(call),
            None => format!("another collective before {}", self.describe()),
        };
        // A PE that is ahead has left this call early, and was in another.
        self.end_with(ours, other, (theirs.number <= self.envelope().number).then(|| key(theirs)))
    }

    /// The other's call is the one with that `key`, or else the last that it has left early.
    fn end_with(&self, ours: String, other: usize, key: Option<u64>) -> ! {
        let key = key.map(|key| format!("{key:06x}"));
        let find = |doing: String| {
            let (current, keys) = doing.rsplit_once('\n')?;
            let (current_key, rest) = keys.split_once(' ')?;
            let is_wanted = |left: &(&str, _)| key.as_ref().is_none_or(|key| key == left.0);
            let left = || Some(rest.split_once(' ').filter(is_wanted)?.1);
            Some(if key.as_deref() == Some(current_key) { current } else { left()? }.into())
        };
        self.job.end_in_mismatch(&|| self.describe(), ours, other, &find)
    }

    pub(super) fn mismatch_over(&self, stray: StrayMessage) -> ! {
        self.end_in_mismatch(stray.from, stray.envelope)
    }

    /// Ends the job if a message has come that no call of this PE has taken or will take.
    pub(super) fn check_messages(&self) {
        let network = self.job.network.as_ref().filter(|_| self.team.nodes.is_some());
        network
            .and_then(|it| it.stray_message(self.envelope()))
            .inspect(|&stray| self.mismatch_over(stray));
    }

    /// What a long wait for world PE `other` does at each of its checks.
    #[cold]
    pub(super) fn compare_calls(&self, other: usize) {
        if self.team.nodes.is_some() {
            self.check_messages();
            let ours = word_of(self.envelope());
            let theirs = self.job.trade_collective_words(ours, other);
            if theirs != ours && theirs & !KEY_BITS == ours & !KEY_BITS {
                self.end_with(self.describe(), other, Some(theirs & KEY_BITS));
            }
        }
    }
}
