//! The free ranges of a segment. A request takes the lowest that fits, in logarithmic time.
//!
//! The ranges form a treap ordered by address, in which each node knows the longest range below
//! it. Priorities are a hash of a counter, so equal calls give equal results on every PE.

use std::ops::Range;

type Tree = Option<Box<Hole>>;

struct Hole {
    range: Range<usize>,
    priority: u64,
    longest: usize,
    lower: Tree,
    higher: Tree,
}

pub(super) struct Holes {
    root: Tree,
    free: usize,
    made: u64,
    /// The last request, unless the tree has changed since.
    latest: Option<Taken>,
}

/// A range that comes straight back stays out of the tree, since the same request would get it again.
/// A loop with a temporary block then costs no search.
struct Taken {
    range: Range<usize>,
    align: usize,
    is_back: bool,
}

impl Holes {
    pub(super) fn new(size: usize) -> Self {
        let mut holes = Self { root: None, free: 0, made: 0, latest: None };
        holes.give_back(0..size);
        holes
    }

    pub(super) fn free(&self) -> usize {
        self.free
    }

    pub(super) fn longest(&mut self) -> usize {
        self.settle();
        longest(&self.root)
    }

    /// The lowest free range of `len` bytes, above zero, at a multiple of `align`, a power of two.
    #[inline]
    pub(super) fn take(&mut self, len: usize, align: usize) -> Option<Range<usize>> {
        let is_same = |last: &Taken| last.is_back && (last.range.len(), last.align) == (len, align);
        let range = match self.latest.as_ref().filter(|last| is_same(last)) {
            Some(last) => last.range.clone(),
            None => {
                self.settle();
                let (skipped, taken) = take(&mut self.root, len, align)?;
                self.insert(skipped);
                taken
            }
        };
        self.free -= len;
        self.latest = Some(Taken { range: range.clone(), align, is_back: false });
        Some(range)
    }

    /// Takes exactly `range`, if a free range begins there and is long enough.
    pub(super) fn take_at(&mut self, range: Range<usize>) -> bool {
        self.settle();
        let (lower, mut higher) = split(self.root.take(), range.start);
        let fits = |hole: &Hole| hole.range.start == range.start && hole.range.end >= range.end;
        let found = pop(&mut higher, |hole| &mut hole.lower, &fits);
        self.root = join(lower, higher);
        let Some(hole) = found else { return false };
        self.free -= range.len();
        self.insert(range.end..hole.range.end);
        true
    }

    #[inline]
    pub(super) fn give_back(&mut self, range: Range<usize>) {
        self.free += range.len();
        match &mut self.latest {
            Some(last) if last.range == range => last.is_back = true,
            _ => {
                self.settle();
                self.insert(range);
            }
        }
    }

    /// Brings the tree up to date.
    fn settle(&mut self) {
        if let Some(Taken { range, is_back: true, .. }) = self.latest.take() {
            self.insert(range);
        }
    }

    fn insert(&mut self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        let (mut lower, mut higher) = split(self.root.take(), range.start);
        let below = pop(&mut lower, |hole| &mut hole.higher, &|hole| hole.range.end == range.start);
        let above = pop(&mut higher, |hole| &mut hole.lower, &|hole| hole.range.start == range.end);
        let start = below.as_ref().map_or(range.start, |hole| hole.range.start);
        let range = start..above.as_ref().map_or(range.end, |hole| hole.range.end);
        let mut hole = below.or(above).unwrap_or_else(|| {
            self.made += 1;
            let priority = crate::collective::mix(0, self.made);
            Box::new(Hole { range: 0..0, priority, longest: 0, lower: None, higher: None })
        });
        hole.range = range;
        hole.refresh();
        self.root = join(join(lower, Some(hole)), higher);
    }
}

impl Hole {
    fn refresh(&mut self) {
        self.longest = self.range.len().max(longest(&self.lower)).max(longest(&self.higher));
    }
}

fn longest(tree: &Tree) -> usize {
    tree.as_ref().map_or(0, |hole| hole.longest)
}

/// Cuts the front off the lowest hole that fits: what alignment skips, and then what is taken.
fn take(tree: &mut Tree, len: usize, align: usize) -> Option<(Range<usize>, Range<usize>)> {
    let hole = tree.as_mut().filter(|hole| hole.longest >= len)?;
    let cut = take(&mut hole.lower, len, align)
        .or_else(|| {
            let start = (hole.range.start + align - 1) & !(align - 1);
            (start + len <= hole.range.end).then(|| {
                (std::mem::replace(&mut hole.range.start, start + len)..start, start..start + len)
            })
        })
        .or_else(|| take(&mut hole.higher, len, align))?;
    hole.refresh();
    if hole.range.is_empty() {
        *tree = join(hole.lower.take(), hole.higher.take());
    }
    Some(cut)
}

/// Removes the outermost hole on one `side`, if it is `wanted`.
fn pop(tree: &mut Tree, side: fn(&mut Hole) -> &mut Tree, wanted: &dyn Fn(&Hole) -> bool) -> Tree {
    let hole = tree.as_mut()?;
    if side(hole).is_some() {
        let popped = pop(side(hole), side, wanted);
        hole.refresh();
        return popped;
    }
    let mut hole = tree.take_if(|hole| wanted(hole))?;
    *tree = hole.lower.take().or(hole.higher.take());
    Some(hole)
}

/// The holes below `at`, and the others.
fn split(tree: Tree, at: usize) -> (Tree, Tree) {
    let Some(mut hole) = tree else { return (None, None) };
    let other;
    let is_lower = hole.range.start < at;
    if is_lower {
        (hole.higher, other) = split(hole.higher.take(), at);
    } else {
        (other, hole.lower) = split(hole.lower.take(), at);
    }
    hole.refresh();
    if is_lower { (Some(hole), other) } else { (other, Some(hole)) }
}

fn join(lower: Tree, higher: Tree) -> Tree {
    let mut root = match (lower, higher) {
        (None, only) | (only, None) => return only,
        (Some(mut lower), Some(higher)) if lower.priority > higher.priority => {
            lower.higher = join(lower.higher.take(), Some(higher));
            lower
        }
        (lower, Some(mut higher)) => {
            higher.lower = join(lower, higher.lower.take());
            higher
        }
    };
    root.refresh();
    Some(root)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Holes;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_a_byte_map(steps in prop::collection::vec((any::<bool>(), 1..40_usize, 0..5_u32), 0..200)) {
            let (mut holes, mut used, mut live) = (Holes::new(512), [false; 512], Vec::new());
            for (frees, len, log_align) in steps {
                // Half the requests are alike, so that some come straight after their own return.
                let (len, log_align) = if len % 2 == 0 { (len, log_align) } else { (8, log_align / 4) };
                if frees && !live.is_empty() {
                    let range: std::ops::Range<usize> = live.remove(live.len() - 1 - (len % 8) % live.len());
                    used[range.clone()].fill(false);
                    holes.give_back(range);
                } else if let Some(last) = live.last_mut().filter(|_| log_align == 4) {
                    let more = last.end..last.end + len;
                    let is_free = used.get(more.clone()).is_some_and(|bytes| !bytes.contains(&true));
                    prop_assert_eq!(holes.take_at(more.clone()), is_free);
                    if is_free {
                        last.end = more.end;
                        used[more].fill(true);
                    }
                } else {
                    let mut starts = (0..=512 - len).step_by(1 << log_align);
                    let lowest = starts.find(|&at| !used[at..at + len].contains(&true)).map(|at| at..at + len);
                    prop_assert_eq!(holes.take(len, 1 << log_align), lowest.clone());
                    lowest.iter().for_each(|range| used[range.clone()].fill(true));
                    live.extend(lowest);
                }
                prop_assert_eq!(holes.free(), used.iter().filter(|used| !**used).count());
                if len % 3 == 0 {
                    prop_assert_eq!(Some(holes.longest()), used.split(|used| *used).map(<[_]>::len).max());
                }
            }
        }
    }
}
