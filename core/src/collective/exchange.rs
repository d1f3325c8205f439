//! Lets each member on a node read its part of every other's source.
//!
//! Small sources travel in the mailboxes, and symmetric ones are read in place. A private one goes through scratch
//! memory in rounds, with two buffers: its owner stages a chunk of each part while the others read the one before.
//! Where the system allows it, the kernel copies long private parts straight from their owners instead.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::Task;
use super::elements::Elements;
use super::on_gpus::{Reading, copy_on_gpus, in_device_heap};
use super::operands::CHUNK;
use super::staging::{in_place, resolve, stage};
use crate::backend::network::NodeMemory;
use crate::memory::{Local, Place, ProcessAddress};
use crate::node::{BarrierGroup, SLOT_BYTES};

/// The least bytes of a part that are worth a round.
const LEAST_CHUNK: usize = 4 << 10;

/// From this length of a part on, one copy by the kernel is faster than two through scratch memory.
const BY_KERNEL_FROM: usize = 192 << 10;

/// The most members for which that holds if all read the same part, which is then staged only once.
const MOST_FOR_COMMON: usize = 4;

/// Ranges of elements, by a member's index on this node.
type Ranges<'a> = &'a dyn Fn(usize) -> Range<usize>;

/// One member's view of an exchange.
#[derive(Clone, Copy)]
pub(super) struct Parts<'a> {
    pub(super) source: Elements<'a>,
    /// What each member reads of this one's source, and what this one reads of each.
    pub(super) to: Ranges<'a>,
    pub(super) from: Ranges<'a>,
    /// Bounds on the elements of any part and of any source, which are the same on all members.
    pub(super) longest: [usize; 2],
    /// Whether all read the same part.
    pub(super) is_common: bool,
    /// Whether the processor is to read the parts.
    pub(super) on_host: bool,
    /// Whether even small sources stay out of the mailboxes, which is the same on all members.
    pub(super) avoids_mailboxes: bool,
}

impl<'a> Parts<'a> {
    pub(super) fn new(
        source: Elements<'a>,
        to: Ranges<'a>,
        from: Ranges<'a>,
        longest: [usize; 2],
    ) -> Self {
        Self {
            source,
            to,
            from,
            longest,
            is_common: false,
            on_host: false,
            avoids_mailboxes: false,
        }
    }
}

/// What a member shows for a round.
#[derive(Clone, Copy)]
struct ShownSource {
    place: Place,
    /// Whether that has a chunk of each part, and not the whole source.
    is_staged: bool,
}

/// Calls `take` with successive ranges of the parts' elements, and with where each member's part has the first of
/// them. A range may reach beyond the end of a part.
///
/// # Safety
/// The source must be valid for all its parts, and no call of `take` may change what a later one reads.
#[inline]
pub(super) unsafe fn exchange<'a>(
    task: &'a Task,
    parts: Parts<'a>,
    mut take: impl FnMut(Range<usize>, &dyn Fn(usize) -> Elements<'a>),
) {
    let (Parts { source, to, from, longest: [longest, longest_source], .. }, me) =
        (parts, task.me());
    let len = source.span((0..task.members()).map(|member| to(member).end).max().unwrap_or(0));
    let reads_own = !(parts.on_host && source.first.on_device);
    // Others must see what this PE has asked its GPU to write.
    task.node().complete_gpu();
    if task.members() == 1 && reads_own {
        return take(0..longest, &|_| source.skip(from(0).start));
    }
    if source.span(longest_source) > SLOT_BYTES || parts.avoids_mailboxes {
        // SAFETY: the contract is the same.
        return unsafe { in_rounds(task, parts, len, &mut take) };
    }
    // SAFETY: the caller vouches for the source, which fits.
    let step = unsafe { task.share(source.first, len) };
    take(0..longest, &|member| {
        // A copy within a shared GPU would wait for a time slice, which an upload does not.
        let first = if member == me && !source.first.on_device {
            source.first
        } else {
            Local::private(step.data(member).get())
        };
        Elements { first, ..source }.skip(from(member).start)
    });
}

/// Copies each member's part to where `dest` says, if anywhere.
///
/// # Safety
/// As for [`exchange`], and each destination must be valid for its part.
#[inline]
pub(super) unsafe fn copy_parts<'a>(
    task: &'a Task,
    parts: Parts<'a>,
    dest: impl Fn(usize) -> Option<Elements<'a>>,
) {
    // Each begins with itself, so that they do not all turn to the same member at once.
    let members = || (task.me()..task.members()).chain(0..task.me());
    let readings =
        || members().filter_map(|member| Some((member, (parts.from)(member), dest(member)?)));
    let is_long = parts.longest[0] * parts.source.size >= BY_KERNEL_FROM;
    let most = if parts.is_common { MOST_FOR_COMMON } else { usize::MAX };
    // SAFETY: the caller vouches for the buffers.
    unsafe {
        if is_long
            && (2..=most).contains(&task.members())
            && by_kernel(task, parts, &Vec::from_iter(readings()))
        {
            return;
        }
        exchange(task, parts, |round, part_of| {
            let readings = readings().map(|(member, part, to)| Reading {
                member,
                to: to.skip(round.start),
                from: part_of(member),
                count: chunk_len(&part, &round),
            });
            // The others see a source on a GPU only if it is in the heap, so all members agree on this.
            if in_device_heap(task, parts.source.first, 0).is_some()
                && members().all(|member| part_of(member).first.on_device)
            {
                return copy_on_gpus(task, &Vec::from_iter(readings));
            }
            readings.for_each(|it| it.to.copy_from(task, it.from, it.count));
        });
    }
}

/// Has the kernel copy these members' parts, if some source is private and all members can. Says whether it has.
unsafe fn by_kernel(
    task: &Task,
    parts: Parts,
    readings: &[(usize, Range<usize>, Elements)],
) -> bool {
    if task.team.collectives.kernel_refuses.load(Relaxed) {
        return false;
    }
    let (source, everyone) = (parts.source, 0..task.members());
    let is_plain = |it: &Elements| !it.first.on_device && it.step == it.size;
    let is_able = is_plain(&source) && readings.iter().all(|(.., to)| is_plain(to));
    let is_private = in_place(task, source.first, 0, true).is_none();
    task.node().complete_gpu();
    let step = task.share_value((is_able, is_private, ProcessAddress::new(source.first.ptr)));
    // SAFETY: every member has just shared such a value.
    let shown = |member| unsafe { Task::shared::<(bool, bool, ProcessAddress)>(step, member) };
    if !everyone.clone().all(|member| shown(member).0)
        || !everyone.clone().any(|member| shown(member).1)
    {
        return false;
    }
    // SAFETY: the caller vouches for the buffers.
    let has_read = readings.iter().all(|(member, part, to)| unsafe {
        if *member == task.me() {
            to.copy_from(task, source.skip(part.start), part.len());
            return true;
        }
        shown(*member).2.read(part.start * to.size, to.first.ptr, part.len() * to.size)
    });
    let step = task.share_value(has_read);
    // SAFETY: as above.
    let have_all = everyone.into_iter().all(|member| unsafe { Task::shared(step, member) });
    task.team.collectives.kernel_refuses.store(!have_all, Relaxed);
    have_all
}

/// The elements of `part` that a round has.
fn chunk_len(part: &Range<usize>, round: &Range<usize>) -> usize {
    part.len().min(round.end).saturating_sub(round.start)
}

type Taker<'a, 'b> = &'b mut dyn FnMut(Range<usize>, &dyn Fn(usize) -> Elements<'a>);

unsafe fn in_rounds<'a>(task: &'a Task, parts: Parts<'a>, len: usize, take: Taker<'a, '_>) {
    let Parts { source, to, from, longest: [longest, _], is_common, on_host, .. } = parts;
    let (me, members, size) = (task.me(), task.members(), source.size);
    let reads_own = !(on_host && source.first.on_device);
    let (lanes, lane_of) = if is_common { (1, 0) } else { (members, 1) };
    let chunk = ((CHUNK / lanes).max(LEAST_CHUNK) / size).clamp(1, longest.max(1));
    let lane = (chunk * size).next_multiple_of(64);
    let exposed =
        in_place(task, source.first, len, on_host).unwrap_or_else(|| stage(task, 2 * lanes * lane));
    let is_staged = exposed.temporary.is_some();
    for (number, start) in (0..longest).step_by(chunk).enumerate() {
        let (round, buffer) = (
            start..longest.min(start + chunk),
            if is_staged { number % 2 * lanes * lane } else { 0 },
        );
        let readers =
            (0..lanes).filter(|&member| is_staged && (is_common || member != me || !reads_own));
        for (member, part) in readers.map(|member| (member, to(member))) {
            let staged = Elements::packed(exposed.local.skip(buffer + member * lane), size);
            // SAFETY: the caller vouches for the part, and a lane holds a chunk.
            unsafe {
                staged.copy_from(task, source.skip(part.start + start), chunk_len(&part, &round))
            };
        }
        let step = task.share_value(ShownSource { place: exposed.place.skip(buffer), is_staged });
        // SAFETY: every member has just shared such a value.
        let shown = |member| unsafe { Task::shared::<ShownSource>(step, member) };
        let is_whole = number == 0
            && !is_staged
            && (0..members).all(|member| member == me || !shown(member).is_staged);
        take(if is_whole { 0..longest } else { round }, &|member| {
            let part = from(member);
            if member == me && reads_own {
                return source.skip(part.start + start);
            }
            match shown(member) {
                ShownSource { place, is_staged: true } => {
                    Elements::packed(resolve(task, place.skip(me * lane_of * lane), lane), size)
                }
                ShownSource { place, .. } => {
                    Elements { first: resolve(task, place, source.span(part.end)), ..source }
                        .skip(part.start + start)
                }
            }
        });
        if is_whole {
            break;
        }
    }
    task.node_barrier();
}
