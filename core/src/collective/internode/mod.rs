//! The steps between nodes, by messages.
//!
//! [`schedules`] has the algorithms, which know only a [`Messenger`]. The one here sends over the job's
//! network, among the nodes' leaders or among all members.

pub(super) mod schedules;
#[cfg(test)]
mod tests;

use std::cell::{OnceCell, RefCell};
use std::ptr::slice_from_raw_parts_mut;

pub(super) use schedules::Messenger;

use super::Task;
use crate::backend::network::{Network, StrayMessage, Waiter};
use crate::runtime::LocalNode;

/// The `len` bytes that lie `offset` after `start`.
pub(super) fn span(start: *mut u8, offset: usize, len: usize) -> *mut [u8] {
    slice_from_raw_parts_mut(start.wrapping_add(offset), len)
}

/// Host memory of unspecified content, aligned for any element, from its first use on.
#[derive(Default)]
pub(super) struct HostBuffer(Vec<u128>);

impl HostBuffer {
    /// Room for `len` bytes. It moves only if it has had less.
    pub(super) fn room(&mut self, len: usize) -> *mut u8 {
        self.0.reserve_exact(len.div_ceil(size_of::<u128>()));
        self.0.as_mut_ptr().cast()
    }
}

pub(super) struct NetworkMessenger<'a> {
    task: &'a Task<'a>,
    network: &'a Network<LocalNode>,
    /// The world PE that acts for each node, unless all members take part.
    leaders: Option<&'a [usize]>,
    /// In a broadcast, the root's node and its world PE, which acts for that node in place of the leader.
    root: Option<(usize, usize)>,
    me: usize,
    /// The world PEs whose sends still use this one's buffers.
    borrowers: RefCell<Vec<usize>>,
    /// Keeps the progress thread asleep between the waits of a call with long messages.
    waiter: OnceCell<Option<Waiter<'a, LocalNode>>>,
}

/// The messenger among the nodes' first members, if the team spans nodes and this PE is one of them.
pub(super) fn leaders<'a>(task: &'a Task) -> Option<NetworkMessenger<'a>> {
    let nodes = task.team.nodes.as_ref().filter(|_| task.team.local_rank == 0)?;
    Some(all_members(task).among(&nodes.leaders, nodes.node_of[task.team.my_pe()]))
}

/// [`leaders`], where member `root` acts for its node.
pub(super) fn leaders_of_broadcast<'a>(
    task: &'a Task,
    root: usize,
) -> Option<NetworkMessenger<'a>> {
    let (nodes, me) = (task.team.nodes.as_ref()?, task.team.my_pe());
    let is_with_root = nodes.node_of[me] == nodes.node_of[root];
    (if is_with_root { me == root } else { task.team.local_rank == 0 }).then(|| {
        let mut messenger = all_members(task).among(&nodes.leaders, nodes.node_of[me]);
        messenger.root = Some((nodes.node_of[root] as usize, task.team.world_pe(root)));
        messenger
    })
}

/// The messenger among all members of a team that spans nodes.
pub(super) fn all_members<'a>(task: &'a Task) -> NetworkMessenger<'a> {
    let network = task.job.network.as_deref().expect("a team that spans nodes has a network");
    let (me, (borrowers, waiter)) = (task.team.my_pe(), Default::default());
    NetworkMessenger { task, network, leaders: None, root: None, me, borrowers, waiter }
}

impl<'a> NetworkMessenger<'a> {
    fn among(mut self, leaders: &'a [usize], node: u32) -> Self {
        (self.leaders, self.me) = (Some(leaders), node as usize);
        self
    }

    /// Says whether `data` is long, and then becomes a waiter.
    fn stays_for(&self, data: *mut [u8]) -> bool {
        let is_long = self.network.is_long(data.len());
        if is_long {
            self.waiter.get_or_init(|| self.network.begin_wait());
        }
        is_long
    }

    fn world_pe(&self, peer: usize) -> usize {
        match (self.root, self.leaders) {
            (Some((node, pe)), _) if node == peer => pe,
            (_, Some(leaders)) => leaders[peer],
            _ => self.task.team.world_pe(peer),
        }
    }

    /// Waits until the work that is `pending` with world PE `pe` has come down to `left`.
    fn await_pending(
        &self,
        pe: usize,
        left: usize,
        pending: impl Fn(&Network<LocalNode>, usize, u64) -> Result<usize, StrayMessage>,
    ) {
        let (channel, mut seen) = (self.task.team.channel(), Ok(0));
        let is_over = || {
            seen = pending(self.network, pe, channel);
            !seen.is_ok_and(|count| count > left)
        };
        self.task.wait_for_pe(pe, || false, is_over);
        if let Err(stray) = seen {
            self.task.mismatch_over(stray);
        }
    }
}

impl Messenger for NetworkMessenger<'_> {
    fn size(&self) -> usize {
        self.leaders.map_or(self.task.team.n_pes(), <[_]>::len)
    }

    fn me(&self) -> usize {
        self.me
    }

    unsafe fn send(&self, to: usize, data: *mut [u8]) {
        let pe = self.world_pe(to);
        if self.stays_for(data) {
            self.borrowers.borrow_mut().push(pe);
        }
        // SAFETY: the caller vouches for the data.
        unsafe {
            match self.root {
                Some(_) => self.network.send_one_way(pe, self.task.envelope(), data),
                None => self.network.send(pe, self.task.envelope(), data),
            }
        }
    }

    unsafe fn post(&self, from: usize, buffer: *mut [u8]) {
        self.stays_for(buffer);
        // SAFETY: the caller vouches for the buffer.
        unsafe { self.network.post_receive(self.world_pe(from), self.task.envelope(), buffer) };
    }

    fn await_receives(&self, from: usize, left: usize) {
        self.await_pending(self.world_pe(from), left, Network::pending_receives);
    }

    fn await_sends(&self) {
        for pe in self.borrowers.take() {
            self.await_pending(pe, 0, Network::pending_sends);
        }
    }
}

impl Drop for NetworkMessenger<'_> {
    /// The network may still hold the buffers of a call that unwinds.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.task.job.fail(format_args!("{} was left half done by a panic", self.task.name));
        }
    }
}
