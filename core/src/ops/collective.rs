//! Collectives as front ends call them: checked here, and then run by the host or on a stream.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::CallerBuffer;
use super::gpu::CheckedStream;
use crate::analysis::Effect;
use crate::base::{AllGatherExt, Checked, misuse, mix};
use crate::collective::{self, CollectiveKind, ElementType, Operands, Reduction, Signature, Task};
use crate::memory::{Dim, Grid, Local, Pattern};
use crate::team::TeamState;

/// A collective that moves data, with its arguments but for the buffers and the count.
#[derive(Clone, Copy)]
pub enum Collective {
    /// The `source` of the member with that number to every other `dest` and, if `true`, its own.
    Broadcast(ElementType, usize, bool),
    /// Every `source` to every `dest`, joined in the members' order.
    Fcollect(ElementType),
    /// Part `j` of member `i`'s `source` to part `i` of member `j`'s `dest`. The strides are the
    /// distances between elements in `dest` and in `source`.
    Alltoall(ElementType, [isize; 2]),
    /// The reduction of every `source` to every `dest`, which may be the same buffer.
    Reduce(Reduction),
    /// Part `i` of that reduction to member `i`.
    ReduceScatter(Reduction),
    /// The reduction of the members before each one and, if `true`, of itself.
    Scan(Reduction, bool),
}

/// A [`Collective`] whose arguments have been checked.
#[derive(Clone, Copy)]
pub(super) struct CheckedCollective<'a> {
    pub(super) collective: Collective,
    pub(super) signature: Signature,
    pub(super) operands: Operands<'a>,
    /// The bytes that it uses of `dest` and of `source`.
    pub(super) lens: [usize; 2],
}

impl Collective {
    /// Runs it on parts of `count` elements. On a `stream` it is only enqueued.
    ///
    /// # Safety
    /// A private buffer of unknown length must be long enough, and both must last until the
    /// collective is complete.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub unsafe fn run(
        self,
        team: &TeamState,
        call: &'static str,
        [mut dest, mut source]: [CallerBuffer; 2],
        count: usize,
        stream: Option<&CheckedStream>,
    ) -> Checked<()> {
        // The host does not touch these buffers of a broadcast, so they may be anything.
        match (self, stream) {
            (Self::Broadcast(_, root, _), None) if root != team.my_pe() => source = dest,
            (Self::Broadcast(_, _, false), None) => dest = source,
            _ => {}
        }
        let (signature, [size, counts @ ..]) = self.check(team, call, count)?;
        self.fit(dest, call, "`dest`", counts[0], size)?;
        self.fit(source, call, "`source`", counts[1], size)?;
        let lens = [bytes(call, counts[0], size)?, bytes(call, counts[1], size)?];
        let operands = Operands { dest: dest.local, source: source.local, count, size };
        let checked = CheckedCollective { collective: self, signature, operands, lens };
        // SAFETY: the buffers have been checked, as far as the caller does not vouch for them.
        unsafe {
            match (team.job().instruments(), stream) {
                (None, None) => checked.run(team, call),
                (None, Some(stream)) => stream.collective(team, call, checked),
                (Some(_), _) => checked.run_watched(team, call, stream),
            }
        }
    }

    /// Checks that the buffer with this `name` suits `count` elements of `size`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn fit(
        self,
        buffer: CallerBuffer,
        call: &str,
        name: &str,
        count: usize,
        size: usize,
    ) -> Checked<()> {
        match self {
            Self::Alltoall(..) => buffer.at_least(call, name, count, size).map(drop),
            _ => buffer.exactly(call, name, count, size).map(drop),
        }
    }

    /// Gives the call's signature, its elements' size, and how many of them `dest` and `source` need.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn check(
        self,
        team: &TeamState,
        call: &str,
        count: usize,
    ) -> Checked<(Signature, [usize; 3])> {
        use CollectiveKind::*;
        let (all, mut root) = (count.saturating_mul(team.n_pes()), None);
        let (kind, element, detail, counts) = match self {
            Self::Broadcast(element, from, _) => {
                root = team.check_pe(call, "from", from).map(|_| Some(from))?;
                (Broadcast, element, 0, [count; 2])
            }
            Self::Fcollect(element) => (Fcollect, element, 0, [all, count]),
            Self::Alltoall(element, strides) => {
                if let Some(stride) = strides.into_iter().find(|&stride| stride < 1) {
                    return misuse!("{call} with stride {stride}, but it must be at least 1");
                }
                let gaps = |stride| all.saturating_sub(1).saturating_mul(stride as usize - 1);
                let spans = strides.map(|stride| all.saturating_add(gaps(stride)));
                (Alltoall, element, mix(strides[0] as u64, strides[1] as u64), spans)
            }
            Self::Reduce(how) => (Reduce, how.element, how.detail, [count; 2]),
            Self::ReduceScatter(how) => (ReduceScatter, how.element, how.detail, [count, all]),
            Self::Scan(how, true) => (InclusiveScan, how.element, how.detail, [count; 2]),
            Self::Scan(how, false) => (ExclusiveScan, how.element, how.detail, [count; 2]),
        };
        let signature = Signature { root, detail, count: Some(count), ..kind.on(element) };
        Ok((signature, [element.size, counts[0], counts[1]]))
    }
}

impl CheckedCollective<'_> {
    #[cold]
    #[track_caller]
    unsafe fn run_watched(
        self,
        team: &TeamState,
        call: &'static str,
        stream: Option<&CheckedStream>,
    ) -> Checked<()> {
        let Operands { dest, source, count, size } = self.operands;
        let (reads, writes) = match self.collective {
            _ if stream.is_some_and(CheckedStream::is_capturing) => (false, false),
            Collective::Broadcast(_, root, _) if root != team.my_pe() => (false, true),
            Collective::Broadcast(.., to_root) => (true, to_root && dest.ptr != source.ptr),
            _ => (true, true),
        };
        let [to, from] = [0, 1].map(|side| match self.collective {
            Collective::Alltoall(_, strides) => {
                let step = strides[side].saturating_mul(size.cast_signed());
                let dim =
                    Dim { count: count * team.n_pes(), remote: step.cast_unsigned(), local: step };
                Grid::new(size, std::iter::once(dim))
            }
            _ => Grid::new(self.lens[side], std::iter::empty()),
        });
        let [to, from] = [to, from].map(|grid| grid.expect("the sizes have been checked"));
        if reads {
            note_buffer(team, call, source, from.pattern(), Effect::Read);
        }
        match stream {
            // SAFETY: the caller vouches for the buffers.
            None => unsafe { self.run(team, call)? },
            Some(stream) => stream.collective(team, call, self)?,
        }
        if writes {
            note_buffer(team, call, dest, to.pattern(), Effect::Write);
        }
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    unsafe fn run(self, team: &TeamState, call: &'static str) -> Checked<()> {
        // SAFETY: the caller vouches for the buffers.
        unsafe { self.run_as(&Task::begin(team, call, self.signature)?) };
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) unsafe fn run_as(self, task: &Task) {
        let Self { collective, operands, .. } = self;
        // SAFETY: the caller vouches for the buffers.
        unsafe {
            match collective {
                Collective::Broadcast(_, root, _) => collective::broadcast(task, operands, root),
                Collective::Fcollect(_) => collective::fcollect(task, operands),
                Collective::Alltoall(_, strides) => collective::alltoall(task, operands, strides),
                Collective::Reduce(how) => collective::reduce(task, operands, how),
                Collective::ReduceScatter(how) => collective::reduce_scatter(task, operands, how),
                Collective::Scan(how, inclusive) => {
                    collective::scan(task, operands, how, inclusive)
                }
            }
        }
    }
}

/// Records a collective's use of a buffer: of its source before it, and of its destination after.
#[inline]
#[track_caller]
fn note_buffer(team: &TeamState, call: &str, buffer: Local, pattern: Pattern, effect: Effect) {
    team.job().watch(call).inspect(|call| call.buffer(buffer, pattern, effect));
}

/// The bytes in `count` elements of `size`, if a buffer can be that long.
#[inline(always)]
fn bytes(call: &str, count: usize, size: usize) -> Checked<usize> {
    match count.checked_mul(size).filter(|&bytes| isize::try_from(bytes).is_ok()) {
        Some(bytes) => Ok(bytes),
        None => misuse!("{call} on {count} elements, which no buffer can hold"),
    }
}

/// [`Collective::Fcollect`] with a `count` that may differ between members. `dest` is told the total
/// count, which is also returned, and gives the buffer for it.
///
/// # Safety
/// As for [`Collective::run`].
#[track_caller]
pub unsafe fn collect<'a>(
    team: &TeamState,
    call: &'static str,
    dest: impl FnOnce(usize) -> CallerBuffer<'a>,
    source: CallerBuffer,
    element: ElementType,
    count: usize,
) -> Checked<usize> {
    let source = source.exactly(call, "`source`", count, element.size)?;
    note_buffer(team, call, source, Pattern::Run(bytes(call, count, element.size)?), Effect::Read);
    let task = Task::begin(team, call, CollectiveKind::Collect.on(element))?;
    let counts = task.gather(count);
    let total = counts.iter().copied().fold(0, usize::saturating_add);
    let dest = late_dest(&task, || dest(total), total, element.size);
    // SAFETY: the buffers have been checked, as far as the caller does not vouch for them.
    unsafe { collective::collect(&task, dest, source, &|member| counts[member] * element.size) };
    drop(task);
    note_buffer(team, call, dest, Pattern::Run(total * element.size), Effect::Write);
    Ok(total)
}

/// Sends the next `counts[j]` elements of `source` to member `j`. `dest` is as in [`collect`]. Returns
/// the count that came from each member.
///
/// # Safety
/// As for [`Collective::run`].
#[track_caller]
pub unsafe fn alltoallv<'a>(
    team: &TeamState,
    call: &'static str,
    dest: impl FnOnce(usize) -> CallerBuffer<'a>,
    source: CallerBuffer,
    element: ElementType,
    counts: &[usize],
) -> Checked<Vec<usize>> {
    let total = counts.iter().copied().fold(0, usize::saturating_add);
    let source = source.exactly(call, "`source`", total, element.size)?;
    if counts.len() != team.n_pes() {
        let (counts, pes) = (counts.len(), team.n_pes());
        return misuse!("{call} with {counts} counts, but the team has {pes} PEs");
    }
    note_buffer(team, call, source, Pattern::Run(bytes(call, total, element.size)?), Effect::Read);
    let task = Task::begin(team, call, CollectiveKind::Alltoallv.on(element))?;
    let mut written = None;
    let dest =
        |total| written.insert((late_dest(&task, || dest(total), total, element.size), total)).0;
    // SAFETY: the buffers have been checked, as far as the caller does not vouch for them.
    let received = unsafe { collective::alltoallv(&task, dest, source, element.size, counts) };
    drop(task);
    if let Some((dest, total)) = written {
        note_buffer(team, call, dest, Pattern::Run(total * element.size), Effect::Write);
    }
    Ok(received)
}

/// The destination for a `total` that is known only in the middle of a collective. A failure then
/// ends the job, as this PE would be out of step with the others for good.
fn late_dest<'a>(
    task: &Task,
    dest: impl FnOnce() -> CallerBuffer<'a>,
    total: usize,
    size: usize,
) -> Local<'a> {
    let Task { job, name, site, .. } = task;
    let dest = match catch_unwind(AssertUnwindSafe(dest)) {
        Ok(dest) => dest.at_least(name, "`dest`", total, size),
        Err(_) => misuse!("{name} was left half done by a panic"),
    };
    dest.unwrap_or_else(|mistake| job.fail(format_args!("{mistake}{}", job.at(site))))
}
