//! Every member's data to all, joined in the members' order.

use std::cell::Cell;

use super::broadcast::broadcast_on_node;
use super::elements::Elements;
use super::exchange::{Parts, copy_parts};
use super::internode::{HostBuffer, leaders, schedules};
use super::small::{join_slots, merge_bytes};
use super::staging::set_apart;
use super::task::SlotBuffer;
use super::{Operands, Task};
use crate::base::AllGather;
use crate::memory::Local;
use crate::node::{BarrierGroup, SLOT_BYTES};
use crate::team::NodeLayout;

impl AllGather for Task<'_> {
    fn all_gather(&self, mine: &[u8]) -> Vec<u8> {
        let mut all = vec![0; mine.len() * self.team.n_pes()];
        let (to, from) = (Local::private(all.as_mut_ptr()), Local::private(mine.as_ptr()));
        // SAFETY: `all` has room for each member's bytes. It never takes more than that from any.
        unsafe { collect(self, to, from, &|_| mine.len()) };
        all
    }
}

/// Each member's bytes, by its rank.
type Lengths<'a> = &'a dyn Fn(usize) -> usize;

/// [`collect`] of equal lengths.
#[inline]
pub(crate) unsafe fn fcollect(task: &Task, operands: Operands) {
    let (Operands { dest, source, .. }, len) = (operands, operands.len());
    // SAFETY: the caller vouches for the buffers.
    unsafe {
        match task.team.flat && len <= SLOT_BYTES {
            true => join_slots(task, Operands::bytes(dest, source, len), 0..len),
            false => collect(task, dest, source, &|_| len),
        }
    }
}

/// Joins the members' `source` in `dest`. `len` must be alike on all.
///
/// # Safety
/// `source` must be valid for this member's bytes, and `dest` for those of all.
pub(crate) unsafe fn collect(task: &Task, dest: Local, source: Local, len: Lengths) {
    let (team, me) = (task.team, task.team.my_pe());
    let (start, own) = ((0..me).map(len).sum(), len(me));
    let total = start + (me..team.n_pes()).map(len).sum::<usize>();
    // SAFETY: the caller vouches for the buffers, and a slot holds what is copied to one.
    unsafe {
        let is_in_place = source.ptr == dest.ptr.wrapping_add(start);
        let copy = (!is_in_place).then(|| set_apart(task, (dest, total), (source, own))).flatten();
        let source = copy.as_ref().map_or(source, |copy| copy.local);
        match &team.nodes {
            None => collect_on_node(task, Some(dest), source, len),
            Some(_) if total <= SLOT_BYTES => {
                // Each member fills in its own part, and the rest is zero.
                let mut all = SlotBuffer::zeroed();
                let all = Local::private(all.as_mut_ptr());
                task.node().copy(all.skip(start), source, own);
                merge_bytes(task, Operands::bytes(dest, all, total));
            }
            Some(nodes) => {
                collect_across_nodes(task, nodes, Operands::bytes(dest, source, total), len)
            }
        }
    }
}

/// Joins the sources of this node's members, for those that give a `dest`.
unsafe fn collect_on_node(task: &Task, dest: Option<Local>, source: Local, len: Lengths) {
    let part = |member: usize| 0..len(task.team.local_members[member].rank);
    let (own, longest) =
        (part(task.me()), (0..task.members()).map(|member| part(member).end).max().unwrap_or(0));
    let to = |_| own.clone();
    let parts = Parts {
        is_common: true,
        ..Parts::new(Elements::packed(source, 1), &to, &part, [longest; 2])
    };
    // The members are asked for in turn, so each place follows from the one before.
    let last = Cell::new((0, 0));
    let place = |member| {
        let (first, start) =
            Some(last.get()).filter(|&(first, _)| first <= member).unwrap_or((0, 0));
        last.set((member, start + (first..member).map(|before| part(before).end).sum::<usize>()));
        Some(Elements::packed(dest?.skip(last.get().1), 1))
    };
    // SAFETY: the caller vouches for the buffers.
    unsafe { copy_parts(task, parts, place) };
}

/// The leaders join the data by nodes. That is the members' order, unless those alternate between nodes.
unsafe fn collect_across_nodes(task: &Task, nodes: &NodeLayout, bytes: Operands, len: Lengths) {
    let (Operands { dest, source, count: total, .. }, mut joined) = (bytes, bytes.dest);
    let [mut first, mut second]: [HostBuffer; 2] = Default::default();
    // SAFETY: the caller vouches for the buffers, and the spare ones hold the total.
    unsafe {
        if let Some(leaders) = leaders(task) {
            let (mut starts, is_in_order) =
                (vec![0; nodes.leaders.len() + 1], nodes.node_of.is_sorted());
            let ranks =
                || nodes.node_of.iter().enumerate().map(|(rank, &node)| (len(rank), node as usize));
            ranks().for_each(|(len, node)| starts[node + 1] += len);
            (1..starts.len()).for_each(|node| starts[node] += starts[node - 1]);
            joined = if dest.on_device { Local::private(first.room(total)) } else { dest };
            let by_node = if is_in_order { joined } else { Local::private(second.room(total)) };
            let own = starts[nodes.node_of[task.team.my_pe()] as usize];
            collect_on_node(task, Some(by_node.skip(own)), source, len);
            schedules::all_gather(&leaders, by_node.ptr, &starts);
            ranks().filter(|_| !is_in_order).fold(joined, |to, (len, node)| {
                task.node().copy(to, by_node.skip(starts[node]), len);
                starts[node] += len;
                to.skip(len)
            });
        } else {
            collect_on_node(task, None, source, len);
        }
        broadcast_on_node(task, Operands { source: joined, ..bytes }, 0);
    }
}
