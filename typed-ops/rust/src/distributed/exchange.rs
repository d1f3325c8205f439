//! The exchange of items between all PEs of a team, in rounds.
//!
//! Items wait in a bucket for each destination. In a round each PE takes new items, puts what fits into its slot
//! of each peer's inbox, and joins a reduction that says whether any work is left. It then handles what has come
//! for it, and puts what has come for its node's other PEs into their buckets. Rounds use two sets of slots in
//! turn, so one reduction also says that the set before is free again.
//!
//! No PE takes new items while any has a backlog, and the newest items leave a bucket first. So a chain of
//! handlers runs to its end before others begin, and memory does not grow with the number of items.

use bytemuck::Pod;

use super::routes::Routes;
use crate::handle::sealed::Sealed;
use crate::misuse::{OrPanic, refuse};
use crate::{Error, ErrorKind, Handle, Result, SymSlice, Team, Uneven};

const DEFAULT_SLOT: usize = 128 << 10;

/// A round between nodes costs several messages, so a small team shares so many bytes among larger slots.
const SLOTS_BETWEEN_NODES: usize = 8 << 20;

/// The most bytes of new items in one round.
const MOST_NEW: usize = 4 << 20;

/// A slot begins with its round and its bytes, and each run of items with its destination and its length.
type Header = [u64; 2];
const HEADER: usize = size_of::<Header>();

/// What a PE tells the others in a round.
const HAS_WORK: u8 = 1;
const HAS_BACKLOG: u8 = 2;

/// Carries many small items to the PEs that handle them, in large messages.
///
/// It has buffers for the PEs of a node and for the nodes, and serves any number of runs, with any type of item.
///
/// ```
/// # symheap::run(|world| {
/// let (me, n) = (world.my_pe(), world.n_pes());
/// let mut visits = 0;
/// // Each PE sends a token to the next, and it travels on for 9 more steps.
/// symheap::Exchange::new(world)?.run([((me + 1) % n, 9_u32)], |tokens, out| {
///     visits += tokens.len();
///     tokens.iter().filter(|&&steps| steps > 0).for_each(|steps| out.push((me + 1) % n, steps - 1));
/// });
/// assert_eq!(visits, 10);
/// # Ok(()) }).unwrap();
/// ```
pub struct Exchange {
    team: Team,
    routes: Routes,
    inbox: Uneven<u8>,
    slot: usize,
    round: u64,
}

/// Where a handler of [`Exchange::run`] pushes more items.
pub struct OutgoingItems<'a, T> {
    team: &'a Team,
    buckets: Vec<Vec<T>>,
}

impl<T> OutgoingItems<'_, T> {
    /// Sends `item` to `pe`, within this run.
    #[inline(always)]
    #[track_caller]
    pub fn push(&mut self, pe: usize, item: T) {
        self.bucket(pe).push(item);
    }

    #[inline(always)]
    #[track_caller]
    fn bucket(&mut self, pe: usize) -> &mut Vec<T> {
        match self.buckets.get_mut(pe) {
            Some(bucket) => bucket,
            None => no_such_pe(self.team, pe),
        }
    }
}

#[cold]
#[track_caller]
fn no_such_pe(team: &Team, pe: usize) -> ! {
    team.context().team().check_pe("push", "to", pe).or_panic(team.context().job());
    unreachable!("each PE has a bucket")
}

/// Where a handler of [`Exchange::run_slices`] pushes more slices.
pub struct OutgoingSlices<'a, 'b, T> {
    items: &'a mut OutgoingItems<'b, T>,
    longest: usize,
}

impl<T: Pod> OutgoingSlices<'_, '_, T> {
    /// The elements behind a slice in its bucket, which hold its length.
    const TRAILER: usize = size_of::<u32>().div_ceil(size_of::<T>());

    /// Sends `slice` to `pe`, within this run.
    #[track_caller]
    pub fn push(&mut self, pe: usize, slice: &[T]) {
        let (len, longest) = (slice.len(), self.longest);
        if len > longest {
            refuse(
                self.items.team.context().job(),
                format_args!(
                    "push of {len} elements, but this exchange carries at most {longest}: see Exchange::with_buffers"
                ),
            );
        }
        let bucket = self.items.bucket(pe);
        bucket.extend_from_slice(slice);
        let end = bucket.len();
        bucket.resize(end + Self::TRAILER, T::zeroed());
        bytemuck::cast_slice_mut(&mut bucket[end..])[..4]
            .copy_from_slice(&(len as u32).to_le_bytes());
    }

    /// All but the last slice of `bucket`, and that one.
    fn split_last(bucket: &[T]) -> Option<(&[T], &[T])> {
        let (rest, trailer) = bucket.split_at(bucket.len().checked_sub(Self::TRAILER)?);
        let len: u32 = bytemuck::pod_read_unaligned(&bytemuck::cast_slice(trailer)[..4]);
        Some(rest.split_at(rest.len() - len as usize))
    }
}

impl Exchange {
    /// Collective. An exchange on the team of `handle`, with buffers of at least 128 KiB.
    #[track_caller]
    pub fn new(handle: &impl Handle) -> Result<Self> {
        let team = handle.context().team();
        let share = if team.is_on_one_node() { 0 } else { SLOTS_BETWEEN_NODES / team.n_pes() };
        Self::with_buffers(handle, share.clamp(DEFAULT_SLOT, 4 * DEFAULT_SLOT))
    }

    /// Collective. An exchange with buffers of so many `bytes`, from 64 to 1 GiB. An item or a slice must be 48
    /// bytes shorter than that.
    #[track_caller]
    pub fn with_buffers(handle: &impl Handle, bytes: usize) -> Result<Self> {
        let team = Team::sharing(handle).team();
        super::array::check_alike(&team, "exchanges with buffers of different sizes", [bytes])?;
        if !(64..=1 << 30).contains(&bytes) {
            let message = format!(
                "an exchange's buffers must have from 64 bytes to 1 GiB, not {bytes} bytes"
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let routes = Routes::new(team.my_pe(), (0..team.n_pes()).map(|pe| team.node_of(pe)));
        let slot = bytes.next_multiple_of(64);
        let inbox = team.alloc_uneven(2 * routes.slots * slot)?;
        Ok(Self { team, routes, inbox, slot, round: 0 })
    }

    /// Collective. Sends each of `items` to its PE, whose `handler` gets them in bulk and may push more. It returns
    /// when no item is left on any PE.
    ///
    /// Items come in no particular order. All PEs must use one type of item. Neither the iterator nor the handler
    /// may wait for another PE, or call a collective.
    #[track_caller]
    pub fn run<T: Pod>(
        &mut self,
        items: impl IntoIterator<Item = (usize, T)>,
        mut handler: impl FnMut(&[T], &mut OutgoingItems<T>),
    ) {
        let (team, mut items) = (self.team.clone(), items.into_iter());
        let mut run = ExchangeRun::begin(self, &team, |bucket: &[T], most| bucket.len().min(most));
        let mut is_exhausted = false;
        loop {
            if !is_exhausted {
                let room = run.room();
                match fill(&mut run.out.buckets, &mut items, room) {
                    Ok(has_more) => is_exhausted = !has_more,
                    Err(pe) => no_such_pe(&team, pe),
                }
            }
            if !run.round(is_exhausted, &mut handler) {
                return;
            }
        }
    }

    /// Collective. [`run`](Self::run) for items of varying size. The `handler` gets one slice at a time, whole.
    ///
    /// ```
    /// # symheap::run(|world| {
    /// let mut words = Vec::new();
    /// let by_length = "to be or not".split(' ').map(|word| (word.len() % world.n_pes(), word));
    /// symheap::Exchange::new(world)?.run_slices(by_length, |word: &[u8], _| words.push(word.to_vec()));
    /// assert_eq!(world.sum_reduce_value(words.len()), 4 * world.n_pes());
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn run_slices<T: Pod>(
        &mut self,
        slices: impl IntoIterator<Item = (usize, impl AsRef<[T]>)>,
        mut handler: impl FnMut(&[T], &mut OutgoingSlices<T>),
    ) {
        let split_last = OutgoingSlices::<T>::split_last;
        let whole_slices = |bucket: &[T], most: usize| {
            let rests = std::iter::successors(Some(bucket), |rest| Some(split_last(rest)?.0));
            rests
                .map(|rest| bucket.len() - rest.len())
                .take_while(|&len| len <= most)
                .last()
                .unwrap_or(0)
        };
        let (team, mut slices) = (self.team.clone(), slices.into_iter().fuse());
        let mut run = ExchangeRun::begin(self, &team, whole_slices);
        let longest = run.most.saturating_sub(OutgoingSlices::<T>::TRAILER);
        let mut handler = |mut rest: &[T], items: &mut OutgoingItems<T>| {
            while let Some((earlier, slice)) = split_last(rest) {
                handler(slice, &mut OutgoingSlices { items, longest });
                rest = earlier;
            }
        };
        let mut is_exhausted = false;
        loop {
            let mut room = run.room();
            while room > 0 && !is_exhausted {
                let next = slices.next();
                is_exhausted = next.is_none();
                if let Some((pe, slice)) = next {
                    OutgoingSlices { items: &mut run.out, longest }.push(pe, slice.as_ref());
                    room = room.saturating_sub(slice.as_ref().len() + OutgoingSlices::<T>::TRAILER);
                }
            }
            if !run.round(is_exhausted, &mut handler) {
                return;
            }
        }
    }

    /// The slot with that number in this round, on any PE that has it.
    fn slot(&self, number: usize) -> SymSlice<'_, u8> {
        let start = (2 * number + self.round as usize % 2) * self.slot;
        self.inbox.slice(start..start + self.slot)
    }
}

impl std::fmt::Debug for Exchange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Exchange({} PEs, buffers of {} bytes)", self.team.n_pes(), self.slot)
    }
}

/// Moves up to `most` of `items` to the buckets of their PEs. Says whether `items` may have more, or gives a PE
/// that has no bucket. Scattered work spends most of its time here, and out of line the loop has all registers.
#[inline(never)]
pub(super) fn fill<T>(
    buckets: &mut [Vec<T>],
    items: &mut impl Iterator<Item = (usize, T)>,
    most: usize,
) -> Result<bool, usize> {
    for _ in 0..most {
        let Some((pe, item)) = items.next() else { return Ok(false) };
        buckets.get_mut(pe).ok_or(pe)?.push(item);
    }
    Ok(true)
}

/// One run in progress. `fit` says how many of a bucket's last elements can leave together, given a limit.
struct ExchangeRun<'a, T, F> {
    exchange: &'a mut Exchange,
    out: OutgoingItems<'a, T>,
    fit: F,
    /// The elements that one slot holds, and the new ones in a round.
    most: usize,
    new: usize,
    any_has_backlog: bool,
    arrived: Vec<T>,
}

impl<'a, T: Pod, F: Fn(&[T], usize) -> usize> ExchangeRun<'a, T, F> {
    #[track_caller]
    fn begin(exchange: &'a mut Exchange, team: &'a Team, fit: F) -> Self {
        const { assert!(size_of::<T>() > 0, "an exchange needs items that have a size") };
        // PEs with different types of item end here, with both named.
        team.broadcast_in_place::<T>(&mut [], 0);
        let (size, most) = (size_of::<T>(), (exchange.slot - 2 * HEADER) / size_of::<T>());
        if most == 0 {
            let mistake = format_args!(
                "an item of {size} bytes needs larger buffers: see Exchange::with_buffers"
            );
            refuse(team.context().job(), mistake);
        }
        // Evenly spread items then fill their slots to seven eighths.
        let new = (most * exchange.routes.spread * 7 / 8).min(MOST_NEW / size).max(1);
        let out = OutgoingItems { team, buckets: vec![Vec::new(); team.n_pes()] };
        Self { exchange, out, fit, most, new, any_has_backlog: false, arrived: Vec::new() }
    }

    /// The elements that the caller may add before the next round.
    fn room(&self) -> usize {
        if self.any_has_backlog { 0 } else { self.new }
    }

    /// Says whether there must be another.
    #[track_caller]
    fn round(
        &mut self,
        is_exhausted: bool,
        handler: &mut impl FnMut(&[T], &mut OutgoingItems<T>),
    ) -> bool {
        let (team, me) = (self.out.team, self.out.team.my_pe());
        let has_work = !is_exhausted || self.out.buckets.iter().any(|bucket| !bucket.is_empty());
        self.exchange.round += 1;

        // Its own items come first. What arrived while it was busy with them would need the progress thread.
        let own = &mut self.out.buckets[me];
        self.arrived.clear();
        match own.len() - (self.fit)(own, self.most.max(self.new)) {
            0 => std::mem::swap(own, &mut self.arrived),
            kept => self.arrived.extend(own.drain(kept..)),
        }
        if !self.arrived.is_empty() {
            handler(&self.arrived, &mut self.out);
        }
        let serving = team.context().job().take_over_progress();
        self.send();
        let mut waiting = 0;
        for bucket in &mut self.out.buckets {
            waiting += bucket.len();
            // Otherwise each bucket could keep the room of a time when all items went there.
            let enough = 4 * bucket.len().max(self.new / team.n_pes());
            if bucket.capacity() > 2 * enough {
                bucket.shrink_to(enough);
            }
        }

        team.quiet();
        let state = team.or_reduce_value(
            if has_work { HAS_WORK } else { 0 } | if waiting > self.new { HAS_BACKLOG } else { 0 },
        );
        drop(serving);
        self.any_has_backlog = state & HAS_BACKLOG != 0;
        self.receive(handler);
        state & HAS_WORK != 0
    }

    #[track_caller]
    fn send(&mut self) {
        let (team, round) = (self.out.team, self.exchange.round);
        for channel in &self.exchange.routes.channels {
            let (slot, mut used) = (self.exchange.slot(channel.slot), HEADER);
            let put =
                |at, bytes: &[u8]| team.put(slot.slice(at..at + bytes.len()), bytes, channel.peer);
            // The first run's header goes with the slot's, which spares a message.
            let mut first = None;
            for &destination in &channel.destinations {
                let bucket = &mut self.out.buckets[destination];
                let len =
                    (self.fit)(bucket, slot.len().saturating_sub(used + HEADER) / size_of::<T>());
                if len > 0 {
                    let (kept, header) = (bucket.len() - len, [destination as u64, len as u64]);
                    match first {
                        None => first = Some(header),
                        Some(_) => put(used, bytemuck::bytes_of(&header)),
                    }
                    put(used + HEADER, bytemuck::cast_slice(&bucket[kept..]));
                    used += HEADER + len * size_of::<T>();
                    bucket.truncate(kept);
                }
            }
            if let Some(first) = first {
                put(0, bytemuck::bytes_of(&[[round, used as u64], first]));
            }
        }
    }

    #[track_caller]
    fn receive(&mut self, handler: &mut impl FnMut(&[T], &mut OutgoingItems<T>)) {
        for number in 0..self.exchange.routes.slots {
            let slot = self.exchange.slot(number);
            let [round, used] = read_header(slot);
            let mut rest =
                slot.slice(HEADER..if round as u64 == self.exchange.round { used } else { HEADER });
            while !rest.is_empty() {
                let [destination, len] = read_header(rest);
                let (run, is_own) = (
                    rest.slice(HEADER..).slice(..len * size_of::<T>()),
                    destination == self.out.team.my_pe(),
                );
                let to =
                    if is_own { &mut self.arrived } else { &mut self.out.buckets[destination] };
                let start = if is_own { 0 } else { to.len() };
                to.resize(start + len, T::zeroed());
                run.read_into(bytemuck::cast_slice_mut(&mut to[start..]));
                if is_own {
                    handler(&self.arrived, &mut self.out);
                }
                rest = rest.slice(HEADER + run.len()..);
            }
        }
    }
}

#[track_caller]
fn read_header(bytes: SymSlice<u8>) -> [usize; 2] {
    let mut header = Header::default();
    bytes.slice(..HEADER).read_into(bytemuck::bytes_of_mut(&mut header));
    header.map(|word| word as usize)
}
