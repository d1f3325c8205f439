//! The one job of this process, which all the C interfaces share.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use symheap_core::job::{self, Job, Language, Options, Start, Teams};
pub(crate) use symheap_core::sync::lock;
use symheap_core::{Context, Result, Team};

use crate::failure::{self, fail};
use crate::{address, shmem};

static CURRENT: AtomicPtr<Runtime> = AtomicPtr::new(ptr::null_mut());

/// Calls of [`Runtime::init`] that no [`Runtime::finalize`] has matched yet.
static USERS: Mutex<usize> = Mutex::new(0);

/// This PE's number and the count of PEs in the latest job, which outlast it.
static LATEST: Mutex<Option<[usize; 2]>> = Mutex::new(None);

/// A running job. References to it last until the last finalize, after which no call may be under
/// way.
pub(crate) struct Runtime {
    /// The default context, on the world.
    pub(crate) context: Context,
    /// The PEs of this node.
    pub(crate) node: Arc<Team>,
}

impl Runtime {
    /// Collective. Starts the job as its launcher and environment say, or counts one more user.
    pub(crate) fn init(call: &'static str) -> &'static Self {
        Self::init_with(call, |options| match job::start(options)? {
            Start::Joined(teams) => Ok(teams),
            Start::TestPassed => unreachable!("a C program does not run under libtest"),
        })
    }

    /// [`Self::init`], where `start` makes the job if there is none.
    pub(crate) fn init_with(
        call: &'static str,
        start: impl FnOnce(&Options) -> Result<Teams>,
    ) -> &'static Self {
        failure::catch_panics();
        let mut users = lock(&USERS);
        // A forked child has no part in its parent's job, but may have one of its own.
        if Self::current().is_some_and(|runtime| runtime.job().is_inherited()) {
            *users = 0;
            Self::forget();
        }
        if *users == 0 {
            let options =
                Options { language: Language::C, spec: shmem::SPEC, ..Options::default() };
            let Teams { world, node } =
                start(&options).unwrap_or_else(|error| fail(format_args!("{call}: {error}")));
            let runtime = Box::leak(Box::new(Self { context: Context::new(world), node }));
            // Pairs with the acquire in `current`.
            CURRENT.store(runtime, Release);
            *lock(&LATEST) = Some([runtime.world().my_pe(), runtime.world().n_pes()]);
            address::open_shortcuts(runtime);
        }
        *users += 1;
        Self::get(call)
    }

    /// Collective. A barrier for all users but the last, who leaves the job and frees its memory.
    /// It does nothing after that, in a forked child, and while the job is being ended.
    pub(crate) fn finalize(call: &'static str) {
        let mut users = lock(&USERS);
        if *users == 0 && Self::has_started() || Self::get(call).job().is_abandoned() {
            return;
        }
        *users -= 1;
        if *users > 0 {
            return Self::get(call).world().barrier(call);
        }
        Self::get(call).world().finish(call);
        // SAFETY: `init_with` leaked this box, and the program has no other call under way.
        drop(unsafe { Box::from_raw(Self::forget()) });
    }

    fn forget() -> *mut Self {
        address::close_shortcuts();
        shmem::forget_job();
        CURRENT.swap(ptr::null_mut(), Relaxed)
    }

    #[inline]
    pub(crate) fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or leads to a runtime that lives until the last finalize.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    /// The running job, or a refusal of `call`.
    #[inline]
    pub(crate) fn get(call: &str) -> &'static Self {
        Self::current().unwrap_or_else(|| not_running(call))
    }

    /// Whether this process has had a job, which may be over.
    pub(crate) fn has_started() -> bool {
        lock(&LATEST).is_some()
    }

    /// This PE's number and the count of PEs. Programs ask for them after their finalize, too.
    #[inline]
    pub(crate) fn place(call: &str) -> [usize; 2] {
        #[cold]
        fn latest(call: &str) -> [usize; 2] {
            let latest = *lock(&LATEST);
            latest.unwrap_or_else(|| not_running(call))
        }
        let place = |runtime: &Self| [runtime.context.my_pe(), runtime.world().n_pes()];
        Self::current().map_or_else(|| latest(call), place)
    }

    #[inline]
    pub(crate) fn world(&self) -> &Arc<Team> {
        self.context.team()
    }

    #[inline]
    pub(crate) fn job(&self) -> &Job {
        self.context.job()
    }
}

#[cold]
fn not_running(call: &str) -> ! {
    let is_armci = call.to_lowercase().contains("armci");
    fail(match (Runtime::has_started(), is_armci) {
        (false, false) => format!("{call} before shmem_init"),
        (false, true) => format!("{call} before ARMCI_Init"),
        (true, false) => format!("{call} after shmem_finalize"),
        (true, true) => format!("{call} after ARMCI_Finalize"),
    })
}
