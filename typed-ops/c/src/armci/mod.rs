//! ARMCI, the one-sided layer under Global Arrays.
//!
//! Its ranks are the PEs of the process's job, its allocations are blocks of the arena, and its
//! groups are teams that also have an MPI communicator. [`exports`] lists the calls.

mod allocation;
mod argument;
mod atomic;
mod collective;
mod communicator;
mod exports;
mod group;
mod mutex;
mod private;
mod registry;
mod topology;
mod transfer;

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use mpi::ffi::MPI_Comm;
use symheap_core::{Context, Team, launch};

use self::allocation::Allocations;
pub(crate) use self::communicator::Communicator;
use self::group::Groups;
use self::mutex::Mutexes;
use self::topology::Topology;
use crate::failure::fail;
use crate::runtime::{Runtime, lock};

static CURRENT: AtomicPtr<Armci> = AtomicPtr::new(ptr::null_mut());

/// Inits that no finalize has matched yet. `None` before the first.
static USERS: Mutex<Option<usize>> = Mutex::new(None);

/// What lasts from `ARMCI_Init` to the last `ARMCI_Finalize`.
struct Armci {
    /// On the world. It is ARMCI's own, so that a fence does not wait for OpenSHMEM's operations.
    context: Context,
    allocations: Allocations,
    groups: Groups,
    mutexes: Mutexes,
    topology: Topology,
}

impl Armci {
    #[inline]
    fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or leads to a value that lives until the last finalize.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    /// The running library, or a refusal of `call`.
    #[inline]
    fn get(call: &str) -> &'static Self {
        Self::current().unwrap_or_else(|| not_running(call))
    }

    #[inline]
    fn context(&self) -> &Context {
        &self.context
    }

    #[inline]
    fn world(&self) -> &Arc<Team> {
        self.context.team()
    }

    /// `rank` as a world PE, or a refusal of `call`.
    #[inline]
    fn expect_rank(&self, call: &str, towards: &str, rank: c_int) -> usize {
        let pe = rank as usize;
        if pe < self.allocations.n_ranks() { pe } else { self.refuse_rank(call, towards, pe) }
    }

    #[cold]
    fn refuse_rank(&self, call: &str, towards: &str, pe: usize) -> ! {
        self.world().expect_pe(call, towards, pe);
        unreachable!("the world has no such PE")
    }
}

#[cold]
fn not_running(call: &str) -> ! {
    let when = if lock(&USERS).is_some() { "after ARMCI_Finalize" } else { "before ARMCI_Init" };
    fail(format_args!("{call} {when}"))
}

/// Collective over `ranks`, or over all that the launcher started. Starts the library, or counts one
/// more user.
///
/// # Safety
/// `ranks` must be a live communicator or `MPI_COMM_NULL`.
unsafe fn init(call: &'static str, ranks: Option<MPI_Comm>) {
    let mut users = lock(&USERS);
    let users = users.get_or_insert(0);
    *users += 1;
    if *users > 1 {
        return;
    }
    // SAFETY: the caller vouches for the handle.
    let given = ranks.map(|ranks| unsafe { Communicator::duplicate_raw(call, ranks) });
    let runtime = match &given {
        Some(ranks) => Runtime::init_with(call, |options| launch::mpi::start_on(options, &**ranks)),
        None => Runtime::init(call),
    };
    let world = runtime.world();
    if launch::is_supervised() && world.n_pes() > 1 {
        fail(format_args!("{call} needs MPI: run this program with mpirun, not with oshrun"));
    }
    let ranks = given.unwrap_or_else(|| Communicator::duplicate_world(call));
    if ranks.place() != (world.my_pe(), world.n_pes()) {
        let ((rank, size), pes) = (ranks.place(), world.n_pes());
        fail(format_args!(
            "{call} as rank {rank} of {size}, but OpenSHMEM has started a job of {pes} PEs in \
             which this process has another place"
        ));
    }
    let armci = Armci {
        context: Context::new(world.clone()),
        allocations: Allocations::new(call, &runtime.context),
        groups: Groups::new(world, ranks),
        mutexes: Mutexes::default(),
        topology: Topology::new(runtime.job().placement()),
    };
    // Pairs with the acquire in `Armci::current`.
    CURRENT.store(Box::leak(Box::new(armci)), Release);
}

/// [`init`] that says whether this process takes part, as those with `MPI_COMM_NULL` do not.
///
/// # Safety
/// As for [`init`].
unsafe fn init_if_member(call: &'static str, ranks: MPI_Comm) -> bool {
    let is_member = ranks != communicator::null();
    if is_member {
        // SAFETY: the caller vouches for the handle.
        unsafe { init(call, Some(ranks)) };
    }
    is_member
}

/// Collective for the last user, who frees all that is left. A call too many does nothing: a program
/// and Global Arrays often both make it.
fn finalize(call: &'static str) {
    let mut users = lock(&USERS);
    let Some(users @ 1..) = &mut *users else { return };
    *users -= 1;
    let armci = Armci::get(call);
    if *users > 0 || armci.context.job().is_abandoned() {
        return;
    }
    armci.world().barrier(call);
    // SAFETY: `init` leaked this box, and the program has no other call under way.
    drop(unsafe { Box::from_raw(CURRENT.swap(ptr::null_mut(), Relaxed)) });
    Runtime::finalize(call);
}

/// This process's rank and the number of ranks. Programs ask before init too, and then mean MPI's.
fn place(call: &str) -> (c_int, c_int) {
    let (rank, size) = Armci::current()
        .map(|armci| (armci.world().my_pe(), armci.world().n_pes()))
        .or_else(communicator::place_in_world)
        .unwrap_or_else(|| not_running(call));
    (rank as c_int, size as c_int)
}

/// Ends the job on the program's behalf, with `code` as its exit status if that means failure.
///
/// # Safety
/// `cause` must be null or a C string.
unsafe fn abort(call: &str, cause: *const c_char, code: c_int) {
    // SAFETY: the caller vouches for the string.
    let cause = unsafe { argument::text(cause) };
    let colon = if cause.is_empty() { "" } else { ": " };
    let message = format!("{call} with code {code}{colon}{cause}");
    let Some(runtime) = Runtime::current() else { fail(message) };
    let message = format!("PE {}: {message}", runtime.world().my_pe());
    runtime.job().end((code as u8).max(1), Some(&message))
}
