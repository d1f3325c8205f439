//! Start-up through MPI, under `mpirun` or `srun` or on the application's communicator.
//!
//! MPI cannot start twice, and a job can. So an MPI that symheap started stays up until the
//! process exits.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use mpi::collective::{CommunicatorCollectives, SystemOperation};
use mpi::environment::{self, Threading};
use mpi::ffi;
use mpi::point_to_point::Source;
use mpi::topology::{Communicator, SimpleCommunicator};

use super::{Bootstrap, MpiLauncher, lineage};
use crate::collective::{AllGather, Exchange};
use crate::job::{self, Board, Node, Options, Stage, Teams};
use crate::transport::Transport;
use crate::{Error, ErrorKind, Result};

/// The unfinished jobs of this process, for the exit handler, by [`Mpi::identity`].
static JOBS: Mutex<Vec<(usize, Arc<Node>)>> = Mutex::new(Vec::new());

struct Mpi {
    /// A duplicate, so that no message of the application's can be taken for one of symheap's.
    /// Freeing it is collective, so only [`Bootstrap::finish`] does.
    communicator: Mutex<Option<std::mem::ManuallyDrop<SimpleCommunicator>>>,
    rank: usize,
    node: u64,
}

// SAFETY: a communicator is a handle that any thread may use, and the mutex has them take turns.
unsafe impl Send for Mpi {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mpi {}

/// Starts a job whose PEs are the ranks of `communicator`. Collective over it.
pub fn start_on(options: &Options, communicator: &impl Communicator) -> Result<Teams> {
    job::join(options, Mpi::on(communicator)?)
}

pub(super) fn is_initialized() -> bool {
    environment::is_initialized()
}

/// Starts MPI, unless it is up.
pub fn initialize() -> Result<()> {
    if environment::is_finalized() {
        return Err(Error::new(
            ErrorKind::Launch,
            "MPI has been finalized, and cannot start again",
        ));
    }
    if let Some((universe, _)) = environment::initialize_with_threading(Threading::Multiple) {
        std::mem::forget(universe);
        at_exit(finalize);
    }
    Ok(())
}

pub(super) fn join_world(launcher: Option<MpiLauncher>) -> Result<Box<dyn Bootstrap>> {
    initialize()?;
    let world = SimpleCommunicator::world();
    if let Some(MpiLauncher { sign, size: Some(size) }) = launcher
        && size != world.size() as usize
    {
        let library = environment::library_version().unwrap_or_default();
        let library =
            library.lines().next().unwrap_or_default().split(',').next().unwrap_or_default();
        let message = format!(
            "the launcher started {size} processes ({sign} is set), but MPI sees {}: use the mpirun \
             of the MPI that this program was built with ({library})",
            world.size()
        );
        return Err(Error::new(ErrorKind::Launch, message));
    }
    Mpi::on(&world)
}

impl Mpi {
    fn on(communicator: &impl Communicator) -> Result<Box<dyn Bootstrap>> {
        let communicator = communicator.duplicate();
        let (rank, mut first) = (communicator.rank(), 0);
        communicator.split_shared(rank).all_reduce_into(&rank, &mut first, SystemOperation::min());
        let communicator = Some(std::mem::ManuallyDrop::new(communicator)).into();
        let mpi = Self { communicator, rank: rank as usize, node: first as u64 };
        mpi.agree(lineage::mark())?;
        Ok(Box::new(mpi))
    }

    fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl AllGather for Mpi {
    fn all_gather(&self, mine: &[u8]) -> Vec<u8> {
        let communicator = self.communicator.lock().unwrap_or_else(PoisonError::into_inner);
        let communicator = communicator.as_ref().expect("the job has not finished");
        let mut all = vec![0; mine.len() * communicator.size() as usize];
        communicator.all_gather_into(mine, &mut all[..]);
        all
    }
}

impl Bootstrap for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn node(&self) -> u64 {
        self.node
    }

    fn board(&self) -> Option<Board> {
        None
    }

    fn abort(&self) -> fn(u8) -> ! {
        |status| {
            if !environment::is_finalized() {
                SimpleCommunicator::world().abort(status.into());
            }
            job::exit_now(status)
        }
    }

    fn connect(&self, node: &Arc<Node>) -> Result<Option<Box<dyn Transport>>> {
        let nodes = node.placement.n_nodes();
        if nodes > 1 {
            let message =
                format!("this job spans {nodes} nodes, but symheap runs on one node only");
            return Err(Error::new(ErrorKind::Launch, message));
        }
        let mut jobs = JOBS.lock().unwrap_or_else(PoisonError::into_inner);
        jobs.push((self.identity(), node.clone()));
        static HANDLER: std::sync::Once = std::sync::Once::new();
        HANDLER.call_once(|| at_exit(report_early_exit));
        Ok(None)
    }

    fn nudge(&self) {
        let may_call = || match environment::threading_support() {
            Threading::Multiple => true,
            // Another thread may be inside MPI now.
            Threading::Serialized => false,
            Threading::Single | Threading::Funneled => is_main_thread(),
        };
        if !environment::is_finalized()
            && may_call()
            && let Ok(communicator) = self.communicator.try_lock()
        {
            communicator.as_ref().map(|communicator| communicator.any_process().immediate_probe());
        }
    }

    fn finish(&self) {
        JOBS.lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|(job, _)| *job != self.identity());
        let communicator = self.communicator.lock().unwrap_or_else(PoisonError::into_inner).take();
        if !environment::is_finalized() {
            drop(communicator.map(std::mem::ManuallyDrop::into_inner));
        }
    }
}

fn is_main_thread() -> bool {
    let mut is_main = 0;
    // SAFETY: MPI is up, and any thread may ask.
    unsafe { ffi::MPI_Is_thread_main(&raw mut is_main) };
    is_main != 0
}

/// Handlers run in the reverse order of these calls.
fn at_exit(handler: extern "C" fn(c_int, *mut c_void)) {
    unsafe extern "C" {
        /// glibc's `atexit` that passes the exit status.
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    // SAFETY: the handler ignores its argument.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

/// Does for an MPI job what the supervisor does for a local one: says which PE left early.
extern "C" fn report_early_exit(status: c_int, _: *mut c_void) {
    let jobs = JOBS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    for (_, node) in jobs {
        if node.is_forked() || environment::is_finalized() {
            continue;
        }
        let (me, status) = (node.placement.my_pe(), status as u8);
        if status != 0 {
            node.end(status, Some(&format!("PE {me} exited with status {status}")));
        }
        if node.placement.n_nodes() > 1 {
            node.end(1, Some(&format!("PE {me} has exited without finishing the job")));
        }
        // A PE that waits for this one ends the job, and can say what it waits in.
        node.board.mark_exited(node.placement.my_seat());
        while (0..node.board.seats())
            .any(|seat| node.board.seat(seat).status.stage() != Stage::Exited)
        {
            node.leave_if_ended();
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

extern "C" fn finalize(status: c_int, _: *mut c_void) {
    // After a failure the other ranks may never get here; the launcher ends them.
    if status == 0 && !lineage::is_forked() && !environment::is_finalized() {
        // SAFETY: MPI is up, and the process is about to end.
        unsafe { ffi::MPI_Finalize() };
    }
}
