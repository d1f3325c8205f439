//! Waits and tests on this PE's own symmetric words.

use std::cell::Cell;
use std::panic::Location;

use super::Context;
use super::issue::OperationCheck;
use crate::analysis::CallDetail;
use crate::base::Checked;
use crate::base::scalar::{Cmp, Scalar};
use crate::memory::{Addr, Atomic, AtomicOp};
use crate::runtime::{Awaited, Wait, WatchedCall};

const CHECKED: &str = "the first look has checked the words";

/// Which elements of a [`WaitSet`] must satisfy their comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Each, though not all at the same moment.
    All,
    /// One, which is reported. Repeated calls come to every satisfied element.
    Any,
    /// At least one; all that do are reported.
    Some,
}

/// That a word of type `scalar` compares so with `value`.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the sentence above names them")]
pub struct Condition {
    pub scalar: Scalar,
    pub cmp: Cmp,
    pub value: u128,
}

/// Consecutive words, each with a comparison.
#[derive(Clone, Copy)]
pub struct WaitSet<'a> {
    /// The first word.
    pub at: Addr<'a>,
    /// The words' type.
    pub scalar: Scalar,
    /// How many there are.
    pub count: usize,
    /// The comparison.
    pub cmp: Cmp,
    /// The value to compare word `i` with, or `None` to leave that word out.
    pub value: &'a dyn Fn(usize) -> Option<u128>,
}

impl Context {
    /// Waits until `word` meets `condition`, and gives what it then saw.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn wait_until(&self, call: &str, word: Addr, condition: Condition) -> Checked<u128> {
        if self.job().instruments().is_some() {
            return self.wait_watched(call, word, condition, true).map(Option::unwrap_or_default);
        }
        self.wait_for_word(call, word, condition)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    fn wait_for_word(&self, call: &str, word: Addr, condition: Condition) -> Checked<u128> {
        let Condition { scalar, cmp, value } = condition;
        let (site, seen) = (Location::caller(), Cell::new(self.peek(call, word, scalar)?));
        if !scalar.holds(seen.get(), cmp, value) {
            let describe = || self.describe(call, site, condition, seen.get());
            self.job().wait(
                Wait { awaited: Awaited::AnyoneOrInterrupt, describe: &describe },
                || {
                    seen.set(self.peek(call, word, scalar).expect(CHECKED));
                    scalar.holds(seen.get(), cmp, value)
                },
            );
        }
        Ok(seen.get())
    }

    /// Whether `word` meets `condition` now.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn test(&self, call: &str, word: Addr, condition: Condition) -> Checked<bool> {
        let Condition { scalar, cmp, value } = condition;
        let holds = match self.job().instruments() {
            None => scalar.holds(self.peek(call, word, scalar)?, cmp, value),
            Some(_) => self.wait_watched(call, word, condition, false)?.is_some(),
        };
        self.job().after_test(call, holds);
        Ok(holds)
    }

    /// Looks at `word`, or with `block` waits for it. Gives its value if that meets `condition`.
    #[cold]
    #[track_caller]
    fn wait_watched(
        &self,
        call: &str,
        word: Addr,
        condition: Condition,
        block: bool,
    ) -> Checked<Option<u128>> {
        let Condition { scalar, cmp, value } = condition;
        let watched = self.job().watch(call).inspect(|call| call.begin(CallDetail::default()));
        let seen = if block {
            self.wait_for_word(call, word, condition)
        } else {
            self.peek(call, word, scalar)
        };
        let seen = Some(seen?).filter(|&seen| scalar.holds(seen, cmp, value));
        if let Some(call) = watched.filter(|_| seen.is_some()) {
            self.note_seen(&call, word, scalar);
            call.end_wait();
        }
        Ok(seen)
    }

    fn note_seen(&self, call: &WatchedCall, word: Addr, scalar: Scalar) {
        call.saw(word.place(word.region.my_pe(), scalar.size()).expect(CHECKED), scalar.size());
    }

    /// Looks once at `set`, or with `block` until `goal` is met, and says whether it is. The indices
    /// that meet it go to `report`. A set with no element in it meets only [`Goal::All`], at once.
    #[track_caller]
    pub fn wait_for_set(
        &self,
        call: &str,
        set: WaitSet,
        goal: Goal,
        block: bool,
        report: &mut dyn FnMut(usize),
    ) -> Checked<bool> {
        let WaitSet { at, scalar, count, cmp, value } = set;
        if count > 0 {
            let check = OperationCheck { team: self.team(), call, pe: self.my_pe(), stream: None };
            check.range("on", at, count.saturating_mul(scalar.size()))?;
            check.word(at, scalar)?;
        }
        let Some(first) = (0..count).find(|&index| value(index).is_some()) else {
            return Ok(goal == Goal::All);
        };
        let watched = self.job().watch(call).inspect(|call| call.begin(CallDetail::default()));
        let unmet = Cell::new((first, 0));
        let holds = |index: usize| {
            let value = value(index)?;
            let seen = self.peek(call, at.skip(index * scalar.size()), scalar).expect(CHECKED);
            let holds = scalar.holds(seen, cmp, value);
            if !holds {
                unmet.set((index, seen));
            } else if let Some(call) = &watched {
                self.note_seen(call, at.skip(index * scalar.size()), scalar);
            }
            Some(holds)
        };
        let mut next = if goal == Goal::Any { SearchStart::start(at) % count } else { first };
        let mut look = || match goal {
            Goal::All => {
                (next..count).find(|&i| holds(i) == Some(false)).map(|i| next = i).is_none()
            }
            Goal::Any => (next..count)
                .chain(0..next)
                .find(|&index| holds(index) == Some(true))
                .inspect(|&index| SearchStart::set(at, index + 1))
                .map(&mut *report)
                .is_some(),
            Goal::Some => {
                (0..count).filter(|&i| holds(i) == Some(true)).map(&mut *report).count() > 0
            }
        };

        let met = look();
        if !met && block {
            let site = Location::caller();
            let describe = || {
                let (index, seen) = unmet.get();
                let awaited = Condition { scalar, cmp, value: value(index).unwrap_or_default() };
                let wait = self.describe(call, site, awaited, seen);
                format!("{wait} in element {index} of {count}")
            };
            self.job()
                .wait(Wait { awaited: Awaited::AnyoneOrInterrupt, describe: &describe }, look);
        } else {
            self.job().after_test(call, met);
        }
        watched.filter(|_| met || block).inspect(WatchedCall::end_wait);
        Ok(met || block)
    }

    #[inline(always)]
    #[track_caller]
    fn peek(&self, call: &str, word: Addr, scalar: Scalar) -> Checked<u128> {
        self.atomic_fetch(call, word, Atomic::new(AtomicOp::Fetch, scalar, 0), self.my_pe())
    }

    #[cold]
    fn describe(&self, call: &str, site: &Location, awaited: Condition, seen: u128) -> String {
        let Condition { scalar, cmp, value } = awaited;
        let (site, value, seen) = (self.job().at(site), scalar.show(value), scalar.show(seen));
        format!("{call}{site} for a value {} {value}, but sees {seen}", cmp.symbol())
    }
}

/// Where each set that this thread lately searched should be searched from next.
struct SearchStart;

thread_local! {
    static SEARCH_STARTS: [Cell<(usize, usize)>; 61] = const { [const { Cell::new((0, 0)) }; 61] };
    /// Varies the start for sets that keep pushing each other out of [`SEARCH_STARTS`].
    static EVICTIONS: Cell<usize> = const { Cell::new(0) };
}

impl SearchStart {
    fn key(set: Addr) -> usize {
        set.region.own().0.addr() + set.offset
    }

    fn start(set: Addr) -> usize {
        let key = Self::key(set);
        match SEARCH_STARTS.with(|starts| starts[key % starts.len()].get()) {
            (0, _) => 0,
            (owner, next) if owner == key => next,
            _ => {
                EVICTIONS.set(EVICTIONS.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
                EVICTIONS.get() >> 32
            }
        }
    }

    fn set(set: Addr, next: usize) {
        let key = Self::key(set);
        SEARCH_STARTS.with(|starts| starts[key % starts.len()].set((key, next)));
    }
}
