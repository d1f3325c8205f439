//! What wakes the progress thread: a timer and, while that is asked for, an arrival.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::epoll::{self, Event, EventData, EventFlags};
use rustix::io::{Result, retry_on_intr};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

const TIMER: EventData = EventData::new_u64(0);
const ARRIVAL: EventData = EventData::new_u64(1);

/// A thread that waits stops the timer when that has no more left than this.
const ABOUT_TO_RUN_OUT: Duration = Duration::from_micros(100);

fn timespec(time: Duration) -> Timespec {
    Timespec::try_from(time).expect("it is a moment")
}

/// The progress thread's end of an [`Alarm`].
#[derive(Clone)]
pub(super) struct Sleeper(Arc<OwnedFd>);

impl Sleeper {
    /// Sleeps until the alarm, or for `time` at most. Says whether an arrival has ended the sleep.
    pub(super) fn sleep(&self, time: Option<Duration>) -> Result<bool> {
        let mut events = [Event { flags: EventFlags::empty(), data: TIMER }; 2];
        let time = time.map(timespec);
        let count = retry_on_intr(|| epoll::wait(&self.0, &mut events[..], time.as_ref()))?;
        Ok(events[..count].iter().any(|event| { event.data }.u64() == ARRIVAL.u64()))
    }
}

pub(super) struct Alarm {
    pub(super) sleeper: Sleeper,
    timer: OwnedFd,
    /// When the timer runs out, unless the thread has seen that.
    deadline: Option<Instant>,
    pub(super) is_watching: bool,
}

impl Alarm {
    pub(super) fn new(arrivals: BorrowedFd) -> Result<Self> {
        let sleeper = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        // Triggered by the edge, the timer need not be read.
        epoll::add(&sleeper, &timer, TIMER, EventFlags::IN | EventFlags::ET)?;
        epoll::add(&sleeper, arrivals, ARRIVAL, EventFlags::empty())?;
        Ok(Self { sleeper: Sleeper(sleeper.into()), timer, deadline: None, is_watching: false })
    }

    /// Sets whether `arrivals`, the descriptor that [`Self::new`] got, wakes the thread.
    #[inline]
    pub(super) fn watch(&mut self, arrivals: BorrowedFd, watches: bool) {
        if std::mem::replace(&mut self.is_watching, watches) != watches {
            let flags = if watches { EventFlags::IN } else { EventFlags::empty() };
            _ = epoll::modify(self.sleeper.0.as_fd(), arrivals, ARRIVAL, flags);
        }
    }

    /// Has the thread wake no later than `at`.
    #[inline]
    pub(super) fn wake_by(&mut self, at: Instant) {
        if self.deadline.is_none_or(|deadline| at < deadline) {
            self.wake_at(at);
        }
    }

    /// Has the timer run out at `at`, and no earlier.
    pub(super) fn wake_at(&mut self, at: Instant) {
        self.deadline = Some(at);
        self.set_timer(at.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1)));
    }

    /// Whether a thread that is in the library had better do the work itself. Waking for nothing costs far more.
    #[inline]
    pub(super) fn is_due(&self, now: impl FnOnce() -> Instant) -> bool {
        self.deadline.is_some_and(|at| at < now() + ABOUT_TO_RUN_OUT)
    }

    pub(super) fn stop(&mut self) {
        if self.deadline.take().is_some() {
            self.set_timer(Duration::ZERO);
        }
    }

    /// A time of zero stops it.
    fn set_timer(&self, left: Duration) {
        let once = Itimerspec { it_interval: Timespec::default(), it_value: timespec(left) };
        _ = time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once);
    }

    /// The thread calls this when it has woken, and then asks anew for what it needs.
    pub(super) fn note_waking(&mut self, now: Instant) {
        self.deadline.take_if(|deadline| *deadline <= now);
    }
}
