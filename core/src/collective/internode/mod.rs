//! The steps between nodes, by messages.
//!
//! [`schedules`] has the algorithms, which know only a [`Messenger`]. The one here sends over the job's
//! network, among the nodes' leaders or among all members.

pub(super) mod schedules;
#[cfg(test)]
mod tests;

use std::cell::{OnceCell, RefCell};
use std::ptr::slice_from_raw_parts_mut;
use std::sync::atomic::Ordering::Relaxed;

pub(super) use schedules::Messenger;

use super::Task;
use crate::backend::network::{Message, Network, PendingSend, StrayMessage, Waiter};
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
    /// The member that acts for each node, unless all members take part.
    leaders: Option<&'a [usize]>,
    /// In a broadcast, the root's node and the root, which acts for that node in place of the leader.
    root: Option<(usize, usize)>,
    me: usize,
    sends: RefCell<Vec<PendingSend>>,
    /// Keeps the progress thread asleep between the waits of a call with long messages.
    waiter: OnceCell<Option<Waiter<'a, LocalNode>>>,
}

/// The messenger among the nodes' first members, if the team spans nodes and this PE is one of them.
#[inline]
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
        messenger.root = Some((nodes.node_of[root] as usize, root));
        messenger
    })
}

/// The messenger among all members of a team that spans nodes.
#[inline]
pub(super) fn all_members<'a>(task: &'a Task) -> NetworkMessenger<'a> {
    let network = task.job.network.as_deref().expect("a team that spans nodes has a network");
    let (me, (sends, waiter)) = (task.team.my_pe(), Default::default());
    NetworkMessenger { task, network, leaders: None, root: None, me, sends, waiter }
}

impl<'a> NetworkMessenger<'a> {
    fn among(mut self, leaders: &'a [usize], node: u32) -> Self {
        (self.leaders, self.me) = (Some(leaders), node as usize);
        self
    }

    /// This PE's end of a message that it trades with member `other`, and that member `receiver` receives.
    #[inline]
    fn message(&self, other: usize, receiver: usize, data: *mut [u8]) -> Message {
        let team = self.task.team;
        let message = Message {
            pe: team.world_pe(other),
            envelope: self.task.envelope(),
            port: team.port(receiver),
            unchecked: team.collectives.broadcasts.load(Relaxed),
            data,
            is_one_way: self.root.is_some(),
        };
        if self.network.takes_rendezvous(&message) {
            self.waiter.get_or_init(|| self.network.begin_wait());
        }
        message
    }

    fn member(&self, peer: usize) -> usize {
        match (self.root, self.leaders) {
            (Some((node, root)), _) if node == peer => root,
            (_, Some(leaders)) => leaders[peer],
            _ => peer,
        }
    }

    /// Waits until `is_done`, which takes world PE `pe`.
    fn wait(&self, pe: usize, mut is_done: impl FnMut() -> Result<bool, StrayMessage>) {
        let mut seen = Ok(false);
        let is_over = || {
            seen = is_done();
            seen != Ok(false)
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
        let to = self.member(to);
        let message = self.message(to, to, data);
        // SAFETY: the caller vouches for the data.
        unsafe { self.network.send(&message, &mut self.sends.borrow_mut()) };
    }

    unsafe fn post(&self, from: usize, buffer: *mut [u8]) {
        let message = self.message(self.member(from), self.task.team.my_pe(), buffer);
        // SAFETY: the caller vouches for the buffer.
        unsafe { self.network.post_receive(&message) };
    }

    fn await_receives(&self, from: usize, left: usize) {
        let (pe, channel) = (self.task.team.world_pe(self.member(from)), self.task.team.channel());
        if !self.network.spin_for_receives(pe, channel, left) {
            self.wait(pe, || Ok(self.network.pending_receives(pe, channel)? <= left));
        }
    }

    #[inline]
    fn await_sends(&self) {
        while let Some(mut send) = self.sends.borrow_mut().pop() {
            if !self.network.spin_for_send(&mut send) {
                self.wait(send.pe, || self.network.is_sent(&mut send));
            }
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
