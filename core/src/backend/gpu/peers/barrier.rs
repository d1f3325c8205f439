//! The barrier on streams, which also compares the members' collectives.
//!
//! A graph replays the values that it was captured with, so this barrier counts nothing. Member 0
//! leads. Each other member has a word of two halves, and each collective a 31-bit tag:
//!
//! 1. A member writes the tag to its low half. The leader writes the tag to the high half.
//! 2. The leader waits for the tag in every low half.
//! 3. The leader overwrites each word with the tag and [`RELEASED`], which clears the high half.
//! 4. The member waits for that.
//!
//! Every barrier leaves the words ready for the next, so direct calls and replays of any graphs can
//! mix, even within one barrier. Members whose tags differ never pass, and the halves of a word then
//! differ for good. The [watchdog](super::watchdog) looks for that.

use std::sync::atomic::Ordering::Relaxed;

use super::Peers;
use super::teams::{GpuMember, GpuTeam};
use crate::backend::gpu::RawHandle;
use crate::backend::gpu::api::MemOp;
use crate::backend::gpu::device::layout::{MAX_TEAMS, padded};
use crate::backend::gpu::device::{Event, StreamRef};
use crate::base::scalar::Cmp;
use crate::base::{Result, lock};
use crate::memory::{Action, DeviceAccess};

const RELEASED: u32 = 1 << 31;

/// The end of a team's latest collective, which the next must follow even on another stream.
#[derive(Default)]
pub(super) struct StreamOrder {
    direct: Option<Event>,
    /// With its capture's number and its stream. Only that capture can wait for the event.
    captured: Option<(u64, RawHandle, Event)>,
}

impl Peers {
    /// Enqueues a collective of `team`. All members must pass the same `digest` of their call, which
    /// `describe` puts in words. `work` comes after all members have arrived, and before any leaves.
    pub(crate) fn collective(
        &self,
        stream: StreamRef,
        team: &GpuTeam,
        (digest, describe): (u64, &dyn Fn() -> String),
        work: Option<&dyn Fn() -> Result<()>>,
    ) -> Result<()> {
        let tag = (digest >> 33).max(1);
        self.note_call(tag as u32, describe);
        let (mut arrive, mut release) = (Vec::new(), Vec::new());
        let released = tag | u64::from(RELEASED);
        if team.rank == 0 {
            let words = team.members[1..].iter().map(|&member| self.barrier_word(member));
            arrive.extend(words.clone().map(|word| MemOp::write(word.wrapping_add(4), 4, tag)));
            arrive.extend(words.clone().map(|word| MemOp::wait(word, 4, Cmp::Eq, tag)));
            release.extend(words.map(|word| MemOp::write(word, 8, released)));
        } else {
            let word = self.barrier_word(team.members[team.rank]);
            arrive.push(MemOp::write(word, 4, tag));
            release.push(MemOp::wait(word, 4, Cmp::Eq, released));
        }
        let barrier = [&arrive[..], &release].concat();
        // SAFETY: the words are mapped as long as the job has streams.
        let enqueue = |ops: &[MemOp]| unsafe { stream.mem_ops(ops) };

        team.has_used_streams.store(true, Relaxed);
        let workers = || self.workers(team.members.iter().map(|member| member.local_rank));
        team.in_order(stream, || match work {
            // On one GPU the leader does all the work, so it can do that within the barrier.
            Some(work) if workers().iter().all(|&worker| worker == 0) => {
                enqueue(&arrive).and_then(|()| work()).and_then(|()| enqueue(&release))
            }
            Some(work) => enqueue(&barrier).and_then(|()| work()).and_then(|()| enqueue(&barrier)),
            None => enqueue(&barrier),
        })
    }

    /// The GPU's address for a member's word.
    fn barrier_word(&self, GpuMember { local_rank, slot, .. }: GpuMember) -> *mut u8 {
        match &self.barrier_words {
            Some(words) => words.base().wrapping_add((local_rank * MAX_TEAMS + slot) * 8),
            None => self.on_gpu(&self.block(local_rank).stream_barriers[slot]),
        }
    }

    fn note_call(&self, tag: u32, describe: &dyn Fn() -> String) {
        let calls = &self.block(self.node.me).calls;
        let entry = &calls[tag as usize % calls.len()];
        if padded(entry.iter().map(|byte| byte.load(Relaxed))) != tag.to_le_bytes() {
            let bytes = tag.to_le_bytes().into_iter().chain(describe().into_bytes()).chain([0]);
            entry.iter().zip(bytes).for_each(|(place, byte)| place.store(byte, Relaxed));
        }
    }

    /// Describes the collective with `tag` that a local PE has enqueued.
    fn noted_call(&self, local_rank: usize, tag: u32) -> String {
        let calls = &self.block(local_rank).calls;
        let entry = calls[tag as usize % calls.len()].each_ref().map(|byte| byte.load(Relaxed));
        let text = entry.strip_prefix(&tag.to_le_bytes()).unwrap_or(b"another collective");
        let text = String::from_utf8_lossy(text.split(|&byte| byte == 0).next().unwrap_or(text));
        format!("PE {} called {text} on a stream", self.node.world_pes[local_rank])
    }

    /// The message for a barrier in which this PE waits with another tag than its leader's.
    pub(super) fn find_mismatch(&self) -> Option<String> {
        let mut teams = self.teams.all();
        teams.retain(|team| team.rank != 0 && team.has_used_streams.load(Relaxed));
        // The teams are in the order of their slots.
        let (me, last) = (self.node.me, teams.last().map(|team| team.members[team.rank])?);
        let read = || {
            let on_host = self.block(me).stream_barriers[..=last.slot].iter();
            let mut words = Vec::from_iter(on_host.map(|word| word.load(Relaxed)));
            if self.barrier_words.is_some() {
                let first = self.barrier_word(last).wrapping_sub(8 * last.slot);
                let (to, len) = (words.as_mut_ptr().cast(), size_of_val(&words[..]));
                // SAFETY: both sides have that many words.
                unsafe { self.gpu.copy(Action::Get, first, to, len).ok()? };
            }
            Some(words)
        };
        let words = read()?;
        teams.iter().find_map(|team| {
            let slot = team.members[team.rank].slot;
            let [own, leaders]: [u32; 2] = bytemuck::cast(words[slot]);
            // A second read rules out a copy that took the two halves at different times.
            let differ = (1..RELEASED).contains(&own) && leaders != 0 && leaders != own;
            (differ && read()?[slot] == words[slot]).then(|| {
                let mut calls = [(team.members[0].local_rank, leaders), (me, own)];
                calls.sort_unstable();
                let [a, b] = calls.map(|(rank, tag)| self.noted_call(rank, tag));
                format!("collectives do not match: {a}, but {b}")
            })
        })
    }
}

impl GpuTeam {
    /// Has what `enqueue` adds to `stream` follow the team's earlier collectives, and precede its later ones.
    pub(crate) fn in_order(
        &self,
        stream: StreamRef,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (mut order, capture) = (lock(&self.order), stream.capture_id()?);
        match (capture, &*order) {
            (None, StreamOrder { direct: Some(last), .. }) => last.hold(stream)?,
            (Some(id), StreamOrder { captured: Some((last_id, last_stream, last)), .. })
                if id == *last_id && stream.raw != *last_stream =>
            {
                last.hold(stream)?
            }
            _ => {}
        }
        enqueue()?;
        match (capture, &order.direct) {
            (None, Some(last)) => last.record(stream)?,
            (None, None) => order.direct = Some(Event::after(stream)?),
            (Some(id), _) => order.captured = Some((id, stream.raw, Event::after(stream)?)),
        }
        Ok(())
    }

    /// Whether the streams have passed the team's last collective.
    pub(super) fn is_idle(&self) -> bool {
        lock(&self.order).direct.as_ref().is_none_or(|last| last.is_complete() == Ok(true))
    }
}
