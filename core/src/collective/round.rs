//! One collective call in progress, and the steps that it is made of.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::panic::Location;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Call;
use crate::job::{Awaited, Job, Node, Wait};
use crate::memory::{Local, copy};
use crate::scalar::{Kernel, Operator, Scalar};
use crate::sync::{Circle, Mailbox, Meeting, PAYLOAD, Payload};
use crate::team::Team;

/// The calling thread has the team to itself while this lives.
pub(crate) struct Round<'a> {
    pub(super) team: &'a Team,
    pub(super) job: &'a Job,
    pub(super) name: &'static str,
    pub(super) tag: u64,
    call: Call,
    site: &'static Location<'static>,
}

impl Team {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn begin(&self, name: &'static str, call: Call) -> Round<'_> {
        let job = self.job();
        job.check_running(name);
        // Pairs with the release in `Round::drop`.
        if self.busy.swap(true, Acquire) {
            job.refuse(format_args!(
                "{name} while another thread is in a collective on the same team"
            ));
        }
        Round { team: self, job, name, tag: call.tag(), call, site: Location::caller() }
    }

    /// The bytes in `counts` (multiplied) of `size`, or a refusal if no buffer can be that long.
    #[inline]
    #[track_caller]
    pub(crate) fn bytes(&self, name: &str, size: usize, counts: [usize; 2]) -> usize {
        let bytes = counts.into_iter().try_fold(size, usize::checked_mul);
        match bytes.filter(|&bytes| isize::try_from(bytes).is_ok()) {
            Some(bytes) => bytes,
            None => self
                .job()
                .refuse(format_args!("{name} on {} elements, which no buffer can hold", counts[0])),
        }
    }
}

impl Drop for Round<'_> {
    #[inline]
    fn drop(&mut self) {
        self.team.busy.store(false, Release);
    }
}

impl Circle for Round<'_> {
    type Data = UnsafeCell<Payload>;

    #[inline(always)]
    fn members(&self) -> usize {
        self.team.neighbours.len()
    }

    #[inline(always)]
    fn me(&self) -> usize {
        self.team.seat
    }

    #[inline(always)]
    fn mailbox(&self, member: usize) -> &Mailbox<Self::Data> {
        &self.team.neighbours[member].desk().mailbox
    }

    #[inline(always)]
    fn wait_for(&self, member: usize, arrived: impl Fn() -> bool) {
        let member = &self.team.neighbours[member];
        self.wait(Awaited::Member(member.place.pe, &|| member.desk().is_dropped()), arrived);
    }

    fn mismatch(&self, member: usize) -> ! {
        self.mismatch_with(self.team.neighbours[member].place.pe)
    }
}

/// Room on the stack for one post's worth of data.
pub(super) type Small = MaybeUninit<Payload>;

impl<'a> Round<'a> {
    #[inline(always)]
    pub(crate) fn is_on_world(&self) -> bool {
        self.team.id == 0
    }

    #[inline(always)]
    pub(super) fn node(&self) -> &'a Node {
        &self.job.node
    }

    #[inline(always)]
    pub(super) fn wait(&self, awaited: Awaited, done: impl FnMut() -> bool) {
        self.job.wait(Wait { awaited, describe: &|| self.describe() }, done);
    }

    pub(super) fn mismatch_with(&self, world_pe: usize) -> ! {
        self.job.end_in_mismatch(&|| self.describe(), world_pe)
    }

    #[cold]
    fn describe(&self) -> String {
        let team = match self.team.id {
            0 => String::new(),
            _ => format!(
                " in a team of {} that begins with PE {}",
                self.team.n_pes(),
                self.team.world_pe(0)
            ),
        };
        format!("{}{}{team}{}", self.name, self.call, self.job.at(self.site))
    }

    #[inline(always)]
    fn next_meeting(&self) -> Meeting<'_, Self> {
        let round = self.team.meetings.load(Relaxed) + 1;
        self.team.meetings.store(round, Relaxed);
        Meeting { circle: self, round, tag: self.tag }
    }

    /// Meets the members on this node, and shows them `len` bytes, at most a post's worth.
    ///
    /// # Safety
    /// `mine` must be valid for `len` bytes.
    #[inline(always)]
    pub(super) unsafe fn share(&self, mine: Local, len: usize) -> Meeting<'_, Self> {
        assert!(len <= PAYLOAD);
        let meeting = self.next_meeting();
        // SAFETY: the post is this PE's to write in this round, and the caller vouches for `mine`.
        let fill = |post: &UnsafeCell<Payload>| unsafe {
            if len > 0 {
                self.node().copy(Local::private(post.get()), mine, len);
            }
        };
        if self.team.flat {
            meeting.all_to_all(fill)
        } else {
            meeting.through_leader(fill)
        }
        meeting
    }

    /// [`Self::share`] for a value, which [`Self::shared`] reads back.
    #[inline]
    pub(super) fn share_value<T: Copy>(&self, mine: T) -> Meeting<'_, Self> {
        // SAFETY: the value has its size.
        unsafe { self.share(Local::private(&raw const mine), size_of::<T>()) }
    }

    /// # Safety
    /// `member` must have shared a `T` in `meeting`, which must be the latest.
    #[inline]
    pub(super) unsafe fn shared<T: Copy>(meeting: Meeting<Self>, member: usize) -> T {
        // SAFETY: the caller vouches for the post, which is aligned for any type here.
        unsafe { meeting.data(member).get().cast::<T>().read() }
    }

    /// Meets the members on this node.
    #[inline(always)]
    pub(super) fn node_barrier(&self) {
        self.share_value(());
    }

    /// Meets all members.
    #[inline(always)]
    pub(crate) fn barrier(&self) {
        if self.team.spread.is_none() {
            return self.node_barrier();
        }
        let nothing = Local::private(std::ptr::dangling::<u8>());
        // SAFETY: there are no elements.
        unsafe { self.combine(nothing, nothing, 0, 1, Scalar::unsigned(1).kernel(Operator::Or)) };
    }

    /// Meets all members, and folds their `count` elements of `size` bytes, at most a post's worth.
    /// Every member gets the same bits.
    ///
    /// # Safety
    /// Both buffers must be valid for the elements, and `kernel` must suit their size.
    #[inline]
    pub(super) unsafe fn combine(
        &self,
        out: Local,
        mine: Local,
        count: usize,
        size: usize,
        kernel: Kernel,
    ) {
        let len = count * size;
        assert!(len <= PAYLOAD);
        // SAFETY: the caller vouches for the buffers and the kernel. Posts hold `len` bytes, and stay
        // as they are until this PE's next round.
        unsafe {
            if self.team.flat {
                return self.fold_posts(self.members(), out, mine, count, size, kernel);
            }
            let meeting = self.next_meeting();
            meeting.through_leader(|post| {
                let post = post.get().cast::<u8>();
                self.node().copy(Local::private(post), mine, len);
                if self.me() == 0 {
                    for member in 1..self.members() {
                        kernel(post, post, meeting.data(member).get().cast(), count);
                    }
                    self.leaders().inspect(|leaders| leaders.all_reduce(post, count, size, kernel));
                }
            });
            self.node().copy(out, Local::private(meeting.data(0).get()), len);
        }
    }

    /// Shares `mine`, and folds the posts of the first `members`, at least one, into `out`.
    ///
    /// # Safety
    /// As for [`Self::combine`].
    #[inline]
    pub(super) unsafe fn fold_posts(
        &self,
        members: usize,
        out: Local,
        mine: Local,
        count: usize,
        size: usize,
        kernel: Kernel,
    ) {
        assert!(count * size <= PAYLOAD);
        let (mut own, mut sum) = (Small::uninit(), Small::uninit());
        let own = Local::private(own.as_mut_ptr());
        // SAFETY: the caller vouches for the buffers, and `own` and `sum` are as large as a post.
        unsafe {
            // A reader can take a post's cache line away, so its writer reads a copy.
            self.node().copy(own, mine, count * size);
            let meeting = self.share(own, count * size);
            let post = |member| -> *const u8 {
                if member == self.me() { own.ptr } else { meeting.data(member).get().cast() }
            };
            let to = if out.on_device { sum.as_mut_ptr().cast() } else { out.ptr };
            if members == 1 {
                copy::bytes(to, post(0), count * size);
            }
            for member in 1..members {
                kernel(to, if member == 1 { post(0) } else { to }, post(member), count);
            }
            self.node().copy(out, Local::private(to), count * size);
        }
    }

    /// The largest of all members' words, position by position.
    #[inline]
    pub(crate) fn max<const N: usize>(&self, mut words: [u64; N]) -> [u64; N] {
        if self.team.flat {
            let meeting = self.share_value(words);
            let others = (0..self.members()).filter(|&member| member != self.me());
            // SAFETY: every member has just shared as many words.
            let all = others.map(|member| unsafe { Self::shared(meeting, member) });
            return all.fold(words, |a, b: [u64; N]| std::array::from_fn(|i| a[i].max(b[i])));
        }
        let buffer = Local::private(words.as_mut_ptr());
        // SAFETY: the buffer has `N` elements of the kernel's type.
        unsafe { self.combine(buffer, buffer, N, 8, Scalar::unsigned(8).kernel(Operator::Max)) };
        words
    }

    /// Whether each of two words is equal on all members.
    pub(crate) fn all_equal(&self, [a, b]: [u64; 2]) -> [bool; 2] {
        let [max_a, not_min_a, max_b, not_min_b] = self.max([a, !a, b, !b]);
        [max_a == !not_min_a, max_b == !not_min_b]
    }
}
