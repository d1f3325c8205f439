//! One member's data to all.

use super::round::Small;
use super::{CHUNK, Call, Collective, Element, Round};
use crate::memory::{Local, Place};
use crate::scalar::{Operator, Scalar};
use crate::sync::{Circle, PAYLOAD};
use crate::team::Team;

/// Bytes from which a root with nothing else to do takes on a share of the others' copying.
const WORTH_SHARING: usize = 32 << 10;

/// What the root has ready.
#[derive(Clone, Copy)]
struct Part {
    place: Place,
    len: usize,
    /// The first bytes, which the root itself writes to each [`Inbox`].
    pushed: usize,
}

/// A member's destination, if the root can write it.
type Inbox = Option<Place>;

impl Team {
    /// Copies `count` elements from `source` on member `root` to `dest` on every member. To leave
    /// the root's `dest` alone, pass its `source` in that place.
    ///
    /// # Safety
    /// `dest`, and on the root `source`, must be valid for the elements.
    #[inline]
    #[track_caller]
    pub unsafe fn broadcast(
        &self,
        call: &'static str,
        dest: Local,
        source: Local,
        element: Element,
        count: usize,
        root: usize,
    ) {
        self.expect_pe(call, "from", root);
        let len = self.bytes(call, element.size, [count, 1]);
        let round = self.begin(
            call,
            Call { root: Some(root), ..Call::on(Collective::Broadcast, element, count) },
        );
        let is_root = root == self.my_pe();
        // SAFETY: the caller vouches for the buffers, and `small` for a post's worth.
        unsafe {
            match (&self.spread, len <= PAYLOAD) {
                (None, true) => {
                    let meeting = round.share(source, if is_root { len } else { 0 });
                    let from =
                        if is_root { source } else { Local::private(meeting.data(root).get()) };
                    round.node().copy(dest, from, len);
                }
                (None, false) => round.broadcast_on_node(dest, source, len, root),
                (Some(_), true) => {
                    let mut small = Small::zeroed();
                    let small = Local::private(small.as_mut_ptr());
                    let mine = if is_root { source } else { small };
                    round.combine(small, mine, len, 1, Scalar::unsigned(1).kernel(Operator::Or));
                    round.node().copy(dest, if is_root { source } else { small }, len);
                }
                (Some(spread), false) => round.broadcast_across_nodes(
                    dest,
                    source,
                    len,
                    root,
                    spread.node_of[root] as usize,
                ),
            }
        }
    }
}

impl<'a> Round<'a> {
    /// From the member in seat `root` to the members on this node.
    ///
    /// A symmetric source is read whole, and a root that has no copy of its own to make helps with
    /// the others'. A private source goes through scratch memory a chunk at a time, and the root
    /// stages each while the others read the one before.
    ///
    /// # Safety
    /// `dest`, and on the root `source`, must be valid for `len` bytes.
    pub(super) unsafe fn broadcast_on_node(
        &self,
        dest: Local<'a>,
        source: Local<'a>,
        len: usize,
        root: usize,
    ) {
        // SAFETY: the caller vouches for the buffers.
        unsafe {
            match root == self.team.seat {
                true => self.hand_out(dest, source, len),
                false => self.take_in(dest, len, root),
            }
        }
    }

    unsafe fn hand_out(&self, dest: Local<'a>, source: Local<'a>, len: usize) {
        let is_whole = self.in_place(source, len, false).is_some();
        let is_idle = is_whole && dest.ptr == source.ptr && !source.on_device;
        let helps = is_idle && len >= WORTH_SHARING && !self.node().pace.is_crowded();
        let pushed = if helps { (len / self.members()).next_multiple_of(64) } else { 0 };
        let (step, mut being_read) = (if is_whole { len.max(1) } else { CHUNK / 4 }, None);
        for done in (0..len).step_by(step) {
            let part = step.min(len - done);
            // SAFETY: each part lies within the buffers, and the others have shared an `Inbox`.
            unsafe {
                let exposed = self.expose(source.skip(done), part, false);
                let meeting = self.share_value(Part { place: exposed.place, len: part, pushed });
                being_read = Some(exposed);
                self.node().copy(dest.skip(done), source.skip(done), part);
                let others = (0..self.members()).filter(|&member| helps && member != self.me());
                for inbox in others.filter_map(|member| Self::shared::<Inbox>(meeting, member)) {
                    self.node().copy(self.resolve(inbox, pushed), source, pushed);
                }
            }
        }
        self.node_barrier();
        drop(being_read);
    }

    unsafe fn take_in(&self, dest: Local<'a>, len: usize, root: usize) {
        let inbox: Inbox = self.in_place(dest, len, true).map(|dest| dest.place);
        let mut done = 0;
        while done < len {
            // SAFETY: the root has shared a `Part`, which is cut to what `dest` has room for.
            unsafe {
                let part: Part = Self::shared(self.share_value(inbox), root);
                let (from, end) = (self.resolve(part.place, part.len), part.len.min(len - done));
                let start = inbox.map_or(0, |_| part.pushed.min(end));
                self.node().copy(dest.skip(done + start), from.skip(start), end - start);
                done += part.len;
            }
        }
        self.node_barrier();
    }

    unsafe fn broadcast_across_nodes(
        &self,
        dest: Local<'a>,
        source: Local<'a>,
        len: usize,
        root: usize,
        root_node: usize,
    ) {
        self.barrier();
        let root_seat = self.team.neighbours.iter().position(|member| member.rank == root);
        let leaders = self.leaders();
        let mut buffer = vec![0; if leaders.is_some() { len.min(CHUNK) } else { 0 }];
        for done in (0..len).step_by(CHUNK) {
            let (dest, part) = (dest.skip(done), CHUNK.min(len - done));
            // SAFETY: the caller vouches for the buffers, and a leader's `buffer` holds a part.
            unsafe {
                root_seat
                    .inspect(|&seat| self.broadcast_on_node(dest, source.skip(done), part, seat));
                if let Some(leaders) = &leaders {
                    if root_seat.is_some() {
                        self.node().copy(Local::private(buffer.as_mut_ptr()), dest, part);
                    }
                    leaders.broadcast(&mut buffer[..part], root_node);
                }
                if root_seat.is_none() {
                    self.broadcast_on_node(dest, Local::private(buffer.as_ptr()), part, 0);
                }
            }
        }
    }
}
