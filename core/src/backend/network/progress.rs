//! Who serves requests: a thread that waits in the library, or else the progress thread.
//!
//! The progress thread sleeps until something arrives. It must not wake while another thread waits,
//! for it would take that thread's processor. So a wait stops it from watching for arrivals, and the
//! end of the wait hands the watch back. That takes a few system calls, which calls that follow each
//! other without a break are spared: after those, a timer brings the thread back.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::alarm::{Alarm, Sleeper};
use super::doorbell::Doorbell;
use super::worker::Worker;
use super::{Network, NodeMemory};
use crate::base::{Error, Result};

/// A program that stays outside the library for longer than this has other things to do.
const BREAK: Duration = Duration::from_micros(20);

/// Beside a wait that is longer than this, a hand-over costs little.
const LONG_WAIT: Duration = Duration::from_micros(100);

/// A program that needs the thread again within so many waits is expected to go on doing so.
const WAITS_BETWEEN_NEEDS: u32 = 32;

/// About what a link moves.
const BYTES_PER_NANOSECOND: u64 = 1;

/// After a request, so many waits do not begin with a spin.
const WAITS_WITHOUT_SPIN: u32 = 16;

/// A wait that has seen so many packets will probably see the next one too.
const PACKETS_OF_A_LONG_WAIT: u32 = 8;

/// How soon the thread looks at the link after the program has used it. To set the timer takes
/// microseconds, so that time grows to a quarter of how long the thread has not been needed.
const CHECK_AFTER: Duration = Duration::from_micros(500);
const LATEST_CHECK: Duration = Duration::from_millis(2);

/// An arrival can go untold: cxi's descriptor may miss one, and a doorbell may be lost or early. So
/// the thread also wakes by itself, at least this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);
const SHORTEST_SLEEP: Duration = Duration::from_micros(50);

/// How long the thread polls without a pause for bulk data, which moves only while the link is called.
const KEEP_POLLING: Duration = Duration::from_micros(500);

/// The polls that the end of a wait may take, before it leaves the rest to the thread.
const POLLS_AT_HAND_OVER: usize = 4;

/// The polls that the thread makes before it lets others have the worker.
const POLLS_IN_A_ROW: usize = 16;

/// Whether the thread spins for the next request. That spares an origin's run of requests the time to
/// wake, but holds up whoever shares the processor. So it takes a run, and a longer one after each
/// spin in vain.
struct RequestRun {
    len: u32,
    needed: u32,
    spins_until: Option<Instant>,
}

impl RequestRun {
    const SPIN: Duration = Duration::from_micros(100);
    const NEEDED: std::ops::Range<u32> = 8..256;

    fn note_request(&mut self, continues: bool) {
        self.len = if continues { self.len.saturating_add(1) } else { 0 };
        if self.spins_until.is_some() {
            self.needed = Self::NEEDED.start;
        }
        self.spins_until = (self.len >= self.needed).then(|| Instant::now() + Self::SPIN);
    }

    fn spins(&mut self, now: Instant) -> bool {
        if self.spins_until.take_if(|until| *until < now).is_some() {
            (self.len, self.needed) = (0, Self::NEEDED.end.min(2 * self.needed));
        }
        self.spins_until.is_some()
    }
}

pub(super) struct Progress {
    pub(super) alarm: Alarm,
    waiters: usize,
    /// When the program last entered or left the library, and whether a break came before that.
    program_seen: Instant,
    had_break: bool,
    /// When the thread last served while the program was away, and the waits since.
    needed: Instant,
    waits: u32,
    /// For how many more waits the program counts as away.
    away_for: u32,
    no_spin_for: u32,
    packets_in_wait: u32,
    /// When the thread last had work.
    served: Instant,
    run: RequestRun,
}

impl Progress {
    pub(super) fn new(mut alarm: Alarm) -> Self {
        let now = Instant::now();
        alarm.wake_by(now);
        Self {
            alarm,
            waiters: 0,
            program_seen: now,
            had_break: true,
            needed: now,
            waits: 0,
            away_for: 0,
            no_spin_for: 0,
            packets_in_wait: 0,
            served: now,
            run: RequestRun { len: 0, needed: RequestRun::NEEDED.start, spins_until: None },
        }
    }

    fn note_entry(&mut self, now: Instant) {
        self.had_break |= now - std::mem::replace(&mut self.program_seen, now) > BREAK;
    }

    /// For a call that may find its message there already, and so never wait. A run of those is no break.
    pub(super) fn note_presence(&mut self) {
        if self.waiters == 0 {
            self.note_entry(Instant::now());
        }
    }

    /// Keeps the checks frequent, though the program's thread serves for now.
    pub(super) fn expect_to_be_needed(&mut self) {
        self.needed = self.program_seen;
    }

    fn next_check(&self, now: Instant) -> Instant {
        now + ((now - self.needed) / 4).clamp(CHECK_AFTER, LATEST_CHECK)
    }

    fn note_need(&mut self, now: Instant) {
        let waits = std::mem::take(&mut self.waits);
        let expected = if waits <= WAITS_BETWEEN_NEEDS { 2 * waits } else { 0 };
        (self.needed, self.away_for) = (now, self.away_for.max(expected + 2));
    }

    pub(super) fn has_waiter(&self) -> bool {
        self.waiters > 0
    }

    /// Notes a packet, and says whether the next request will probably find no thread polling.
    #[inline]
    pub(super) fn note_packet(&mut self) -> bool {
        self.packets_in_wait = self.packets_in_wait.saturating_add(1);
        self.is_away()
    }

    fn is_away(&self) -> bool {
        match self.waiters {
            0 => self.away_for > 0,
            _ => self.away_for > 0 && self.packets_in_wait < PACKETS_OF_A_LONG_WAIT,
        }
    }
}

impl<M: NodeMemory> Worker<M> {
    /// Notes a call that has sent to `pe` from `began` to `ended`, and may return without a wait.
    pub(super) fn note_call(&mut self, pe: usize, began: Instant, ended: Instant) {
        if self.progress.waiters == 0 {
            self.progress.note_entry(began);
            self.progress.program_seen = ended;
            // What waits for an RDMA operation leaves only when somebody polls.
            let is_held = self.origin.endpoint(pe).waits_for_rdma();
            let wake =
                if is_held { ended + SHORTEST_SLEEP } else { self.progress.next_check(ended) };
            self.progress.alarm.wake_by(wake);
        }
    }

    /// [`Self::note_call`] for a collective's message. The acknowledgements for a run of those would wake the thread
    /// through a link's own descriptor, so the timer then takes the watch's place.
    pub(super) fn note_message(&mut self, pe: usize, began: Instant, ended: Instant) {
        let Progress { program_seen, away_for, .. } = self.progress;
        if self.outbox.doorbell.is_none() && away_for == 0 && began - program_seen <= BREAK {
            self.watch(false);
        }
        self.note_call(pe, began, ended);
    }

    /// For a call that moves `len` bytes and may never wait. In a run of those, it polls whenever the timer would have
    /// had the thread do so.
    #[inline]
    pub(super) fn keep_thread_asleep(&mut self, now: Instant, len: usize) {
        if self.progress.waiters == 0 {
            self.progress.note_entry(now);
            let end = now + Duration::from_nanos(len as u64 / BYTES_PER_NANOSECOND);
            if self.progress.alarm.is_due(|| end) {
                self.poll_in_place_of_thread(now);
            }
        }
    }

    #[cold]
    fn poll_in_place_of_thread(&mut self, now: Instant) {
        self.origin.end_burst(&mut self.outbox);
        self.outbox.with_doorbell(Doorbell::clear);
        let is_over =
            (0..POLLS_IN_A_ROW).any(|_| !self.poll() && self.may_sleep()) && !self.needs_polling();
        self.outbox.send_urgent_acks();
        self.watch(true);
        let wake = if is_over { self.progress.next_check(now) } else { now + SHORTEST_SLEEP };
        self.progress.alarm.wake_at(wake);
    }

    /// Whether a wait may begin with a spin, which is slow to see a request. Not so while those keep coming.
    #[inline]
    pub(super) fn may_spin(&mut self) -> bool {
        let Progress { away_for, no_spin_for, .. } = &mut self.progress;
        *no_spin_for = match std::mem::take(&mut self.target.has_served) {
            true => WAITS_WITHOUT_SPIN,
            false => no_spin_for.saturating_sub(1),
        };
        *away_for + *no_spin_for == 0
    }

    /// The caller polls from now until [`Self::end_wait`].
    pub(super) fn begin_wait(&mut self) {
        self.progress.waiters += 1;
        if self.progress.waiters == 1 {
            self.progress.note_entry(Instant::now());
            self.progress.packets_in_wait = 0;
            self.progress.waits = self.progress.waits.saturating_add(1);
            self.watch(false);
        }
    }

    pub(super) fn end_wait(&mut self) {
        self.progress.waiters -= 1;
        if self.progress.waiters > 0 {
            return;
        }
        let now = Instant::now();
        let mut wake = self.progress.next_check(now);
        let Progress { program_seen, had_break, away_for, .. } = &mut self.progress;
        let began = std::mem::replace(program_seen, now);

        if std::mem::take(had_break) | (now - began > LONG_WAIT) | (*away_for > 0) {
            *away_for = away_for.saturating_sub(1);
            self.outbox.with_doorbell(Doorbell::clear);
            let may_sleep = (0..POLLS_AT_HAND_OVER).any(|_| !self.poll() && self.may_sleep());
            // A program that is behind in a run of broadcasts is about to come for the rest. The thread would only
            // make copies of them meanwhile.
            let is_behind = !may_sleep && self.target.matcher.early_count() >= POLLS_AT_HAND_OVER;
            self.watch(!is_behind || self.outbox.doorbell.is_some());
            if !(may_sleep || is_behind) || self.needs_polling() {
                wake = now + SHORTEST_SLEEP;
            }
            self.progress.program_seen = Instant::now();
            self.reply.note_work(began..self.progress.program_seen);
        }
        self.progress.alarm.wake_by(self.origin.burst.deadline.map_or(wake, |held| held.min(wake)));
    }

    fn watch(&mut self, watches: bool) {
        self.progress.alarm.watch(self.outbox.wait_fd(), watches);
        self.outbox.is_away = self.progress.is_away();
    }

    /// Whether the next thing to do will be told by the descriptor.
    pub(super) fn may_sleep(&mut self) -> bool {
        self.outbox.link.may_sleep()
    }

    /// Whether something is under way that no doorbell will tell of.
    fn needs_polling(&mut self) -> bool {
        self.outbox.doorbell.is_some()
            && (self.has_bulk_in_flight() || self.origin.is_waiting() || !self.outbox.reap())
    }

    /// The progress thread's work, once it has woken. Says whether to go on without a sleep.
    fn serve(&mut self, by_arrival: bool, is_wanted: impl Fn() -> bool) -> bool {
        let now = Instant::now();
        self.progress.alarm.note_waking(now);
        if let Some(deadline) = self.origin.flush_if_due(&mut self.outbox, now) {
            self.progress.alarm.wake_by(deadline);
        }
        self.origin.flush_envelopes_if_due(&mut self.outbox);
        if self.progress.has_waiter() {
            return false;
        }
        // A provider in software serves RDMA within a poll, and only its descriptor tells of that.
        if !by_arrival && self.outbox.doorbell.is_none() && self.progress.run.spins(now) {
            return true;
        }
        let has_left = now - self.progress.program_seen > BREAK;
        if by_arrival {
            self.outbox.with_doorbell(Doorbell::clear);
        }
        self.watch(true);
        self.outbox.is_away |= has_left;
        self.target.has_served = false;
        let polls = (0..POLLS_IN_A_ROW).take_while(|_| self.poll_without_acks()).count();
        // The program would have come for a collective's messages, of which a link's own descriptor tells too.
        let was_needed = self.target.has_served || by_arrival && self.outbox.doorbell.is_some();
        // A program that has seen a flag and wants the worker will mostly answer, and so acknowledge.
        if !is_wanted() {
            self.outbox.send_urgent_acks();
        }
        let progress = &mut self.progress;
        let continues = now - progress.served < CHECK_AFTER;
        if polls > 0 || by_arrival {
            progress.run.note_request(continues && progress.program_seen < progress.served);
            progress.served = now;
            if has_left && was_needed {
                progress.note_need(now);
            }
        } else {
            self.outbox.send_all_acks();
        }
        let idle = now - self.progress.served;
        let moves_data =
            !self.may_sleep() || self.outbox.doorbell.is_some() && self.has_bulk_in_flight();
        if polls == POLLS_IN_A_ROW
            || self.progress.run.spins(now)
            || moves_data && idle < KEEP_POLLING
        {
            return true;
        }
        let sleep = match self.outbox.doorbell.is_some() {
            _ if moves_data || self.needs_polling() => {
                idle.min(now - self.progress.program_seen) / 32
            }
            // A ring may have overtaken its packet, on another network.
            true if by_arrival && polls == 0 && !continues => SHORTEST_SLEEP,
            true => idle.max(CHECK_AFTER),
            false if polls > 0 => CHECK_AFTER,
            false => LONGEST_SLEEP,
        };
        self.progress.alarm.wake_by(now + sleep.clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
        if polls > 0 {
            self.reply.note_work(now..Instant::now());
        }
        false
    }
}

/// The thread ends when it wakes and finds the network closed.
pub(super) fn spawn(
    network: Arc<Network<impl NodeMemory>>,
    sleeper: Sleeper,
) -> Result<JoinHandle<()>> {
    let work = move || {
        if catch_unwind(AssertUnwindSafe(|| run(&network, &sleeper))).is_err() {
            network.node.fail("the progress thread has panicked");
        }
    };
    let thread = thread::Builder::new().name("symheap-net".into()).spawn(work);
    thread.map_err(|cause| Error::system("start the progress thread", cause))
}

fn run(network: &Network<impl NodeMemory>, sleeper: &Sleeper) {
    ask_for_short_slices();
    let mut goes_on = false;
    loop {
        let slept = sleeper.sleep(goes_on.then_some(Duration::ZERO));
        let by_arrival = network
            .node
            .expect(slept.map_err(|cause| Error::system("wait for the network", cause)));
        let Some(mut worker) = network.open_worker_without_spinning() else { return };
        goes_on = worker.serve(by_arrival, || network.is_contended());
        drop(worker);
        network.node.leave_if_ended();
        if goes_on && network.is_contended() {
            thread::yield_now();
        }
    }
}

/// From Linux 6.12 on, a thread with the shorter time slice takes the processor as soon as it wakes.
/// It gets no larger share by that. Earlier kernels ignore the request.
fn ask_for_short_slices() {
    const SIZE: usize = size_of::<libc::sched_attr>();
    // SAFETY: zeroes are valid attributes, and both calls get their size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, SIZE, 0) == 0 {
            attributes.sched_runtime = Duration::from_micros(100).as_nanos() as u64;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
