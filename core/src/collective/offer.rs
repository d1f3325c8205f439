//! Lets other members read a buffer: in a post if it is small, in place if it is symmetric, and
//! otherwise from a copy in scratch memory.

use super::{Exchange, Round};
use crate::heap::Lease;
use crate::memory::{Action, Completion, Local, Pattern, Place, SegmentId, Transfer};
use crate::sync::{Meeting, PAYLOAD};

/// A buffer that other PEs can address.
pub(super) struct Exposed<'a> {
    pub(super) local: Local<'a>,
    pub(super) place: Place,
    lease: Option<Lease<'a>>,
}

impl Exposed<'_> {
    pub(super) fn is_staged(&self) -> bool {
        self.lease.is_some()
    }
}

impl<'a> Round<'a> {
    /// `buffer` itself if other PEs can address it, and if `on_host` their processors too.
    pub(super) fn in_place(
        &self,
        buffer: Local<'a>,
        len: usize,
        on_host: bool,
    ) -> Option<Exposed<'a>> {
        let addr = buffer.addr.filter(|_| !(on_host && buffer.on_device))?;
        let is_ours = std::sync::Arc::ptr_eq(&addr.region.placement, &self.node().placement);
        let place = addr.place(self.job.placement().my_pe(), len).filter(|_| is_ours)?;
        Some(Exposed { local: buffer, place, lease: None })
    }

    /// `len` bytes of scratch memory.
    pub(super) fn stage(&self, len: usize) -> Exposed<'a> {
        let lease = self.job.scratch.lease(len).unwrap_or_else(|error| {
            self.node().fail(format_args!("{} cannot stage its private buffer: {error}", self.name))
        });
        let exposed = self.in_place(lease.local(), len, true).expect("scratch memory is symmetric");
        Exposed { lease: Some(lease), ..exposed }
    }

    /// `buffer` in place if that will do, or else a copy.
    ///
    /// # Safety
    /// `buffer` must be valid for `len` bytes.
    pub(super) unsafe fn expose(
        &self,
        buffer: Local<'a>,
        len: usize,
        on_host: bool,
    ) -> Exposed<'a> {
        // Others must see what this PE has asked its GPU to write there.
        self.node().drain_gpu();
        self.in_place(buffer, len, on_host).unwrap_or_else(|| {
            let staged = self.stage(len);
            // SAFETY: the caller vouches for `buffer`, and the stage is as long.
            unsafe { self.node().copy(staged.local, buffer, len) };
            staged
        })
    }

    /// The address of `len` bytes that a member on this node has exposed.
    pub(super) fn resolve(&self, place: Place, len: usize) -> Local<'a> {
        self.node().expect(self.node().resolve(place, len))
    }

    /// Offers `len` bytes to the members on this node. `longest` bounds every member's `len`, and
    /// is the same on all.
    ///
    /// # Safety
    /// `buffer` must be valid for `len` bytes until the offer is closed.
    pub(super) unsafe fn offer_on_node(
        &'a self,
        buffer: Local<'a>,
        len: usize,
        longest: usize,
    ) -> Offer<'a> {
        // SAFETY: the caller vouches for `buffer`.
        unsafe {
            if longest <= PAYLOAD {
                return Offer {
                    round: self,
                    sources: Sources::Posts(self.share(buffer, len)),
                    _own: None,
                };
            }
            let own = self.expose(buffer, len, false);
            Offer {
                round: self,
                sources: Sources::Node(self.share_value(own.place)),
                _own: Some(own),
            }
        }
    }

    /// [`Self::offer_on_node`], to all members.
    ///
    /// # Safety
    /// As for that.
    pub(super) unsafe fn offer(
        &'a self,
        buffer: Local<'a>,
        len: usize,
        longest: usize,
    ) -> Offer<'a> {
        // SAFETY: the caller vouches for `buffer`.
        let own = unsafe {
            if self.team.spread.is_none() {
                return self.offer_on_node(buffer, len, longest);
            }
            self.expose(buffer, len, false)
        };
        let all = self.gather([own.place.segment as usize, own.place.offset]);
        Offer { round: self, sources: Sources::Team(all), _own: Some(own) }
    }
}

pub(super) struct Offer<'a> {
    round: &'a Round<'a>,
    sources: Sources<'a>,
    _own: Option<Exposed<'a>>,
}

enum Sources<'a> {
    /// The data, by seat.
    Posts(Meeting<'a, Round<'a>>),
    /// Its place, by seat.
    Node(Meeting<'a, Round<'a>>),
    /// Its segment and offset, by rank.
    Team(Vec<[usize; 2]>),
}

impl Offer<'_> {
    /// Gets `pattern`, `offset` bytes into what `member` offers, by the time the offer is closed.
    ///
    /// # Safety
    /// `to` must be valid for the pattern until then, and the member must offer that much.
    pub(super) unsafe fn fetch(&self, member: usize, offset: usize, pattern: Pattern, to: Local) {
        let Round { team, job, .. } = self.round;
        if pattern.bytes() == 0 {
            return;
        }
        // SAFETY: the caller vouches for `to` and the pattern, and the meeting is the latest.
        unsafe {
            let place = match &self.sources {
                Sources::Posts(meeting) => {
                    let desk = &team.neighbours[member];
                    desk.place.skip(
                        meeting.data(member).get().addr() - std::ptr::from_ref(desk.desk()).addr(),
                    )
                }
                Sources::Node(meeting) => Round::shared(*meeting, member),
                Sources::Team(all) => {
                    let [segment, offset] = all[member];
                    Place { pe: team.world_pe(member), segment: SegmentId::ALL[segment], offset }
                }
            };
            let get = Transfer {
                action: Action::Get,
                pattern,
                local: to,
                completion: Completion::Deferred,
            };
            job.transfer(&team.lane, place.skip(offset), get);
        }
    }

    /// Completes this PE's fetches, and waits until the others are done with its buffer.
    pub(super) fn close(self) {
        let round = self.round;
        round.job.drain(Some(&round.team.lane), None);
        match self.sources {
            Sources::Posts(_) => {}
            Sources::Node(_) => round.node_barrier(),
            Sources::Team(_) => round.barrier(),
        }
    }
}
