//! One member's data to all.

use super::round::Small;
use super::{CHUNK, Call, Collective, Element, Round};
use crate::memory::{Local, Place};
use crate::scalar::{Operator, Scalar};
use crate::sync::PAYLOAD;
use crate::team::Team;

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
    /// A symmetric source is read whole. A private one goes through scratch memory a chunk at a time,
    /// and the root stages each while the others read the one before.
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
        let is_root = root == self.team.seat;
        let step =
            if is_root && self.in_place(source, len, false).is_some() { len } else { CHUNK / 4 };
        let (mut done, mut being_read) = (0, None);
        while done < len {
            // SAFETY: the caller vouches for the buffers; each part lies within them.
            unsafe {
                if is_root {
                    let part = step.min(len - done);
                    let exposed = self.expose(source.skip(done), part, false);
                    self.share_value((exposed.place, part));
                    being_read = Some(exposed);
                    self.node().copy(dest.skip(done), source.skip(done), part);
                    done += part;
                } else {
                    let (place, part): (Place, usize) = Self::shared(self.share_value(()), root);
                    self.node().copy(
                        dest.skip(done),
                        self.resolve(place, part),
                        part.min(len - done),
                    );
                    done += part;
                }
            }
        }
        self.node_barrier();
        drop(being_read);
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
