//! All of ARMCI that is MPI's own work: the communicators of groups, and two-sided messages.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::slice;

use mpi::environment;
use mpi::ffi::{self, MPI_Comm};
use mpi::point_to_point::{Destination, Source};
use mpi::raw::{AsRaw, FromRaw};
use mpi::topology::{Communicator as _, Group as _, SimpleCommunicator};
use mpi::traits::Equivalence;
use symheap_core::{Team, launch};

use super::{Armci, argument};
use crate::failure::fail;

/// A communicator of the library's making. Programs may finalize MPI before they do ARMCI.
pub(crate) struct Communicator(ManuallyDrop<SimpleCommunicator>);

// SAFETY: it is a handle, which threads may use as far as the program's MPI thread level allows.
unsafe impl Send for Communicator {}
// SAFETY: as for `Send`.
unsafe impl Sync for Communicator {}

impl Communicator {
    fn new(communicator: SimpleCommunicator) -> Self {
        Self(ManuallyDrop::new(communicator))
    }

    /// Collective. Starts MPI if the program has not.
    pub(super) fn duplicate_world(call: &str) -> Self {
        launch::mpi::initialize().unwrap_or_else(|error| fail(format_args!("{call}: {error}")));
        Self::new(SimpleCommunicator::world().duplicate())
    }

    /// Collective.
    ///
    /// # Safety
    /// While MPI runs, `raw` must be a live communicator or `MPI_COMM_NULL`.
    pub(crate) unsafe fn duplicate_raw(call: &str, raw: MPI_Comm) -> Self {
        if !is_running() {
            fail(format_args!("{call} with a communicator, but MPI is not running"));
        }
        let (mut is_inter, mut duplicate) = (0, null());
        // SAFETY: the caller vouches for the handle, and the duplicate is nobody else's.
        unsafe {
            if raw != null() {
                ffi::MPI_Comm_test_inter(raw, &raw mut is_inter);
            }
            if raw == null() || is_inter != 0 {
                fail(format_args!("{call} with MPI_COMM_NULL or an intercommunicator"));
            }
            ffi::MPI_Comm_dup(raw, &raw mut duplicate);
            Self::new(SimpleCommunicator::from_raw(duplicate))
        }
    }

    /// Collective over the members of `team` alone. This communicator must be the world's.
    pub(super) fn of_team(&self, team: &Team) -> Self {
        let ranks: Vec<_> = team.world_pes().map(|pe| pe as c_int).collect();
        let members = self.split_by_subgroup(&self.group().include(&ranks));
        Self::new(members.expect("this PE is a member"))
    }

    /// This process's rank, and the size.
    pub(super) fn place(&self) -> (usize, usize) {
        (self.rank() as usize, self.size() as usize)
    }

    pub(super) fn raw(&self) -> MPI_Comm {
        self.0.as_raw()
    }
}

impl Deref for Communicator {
    type Target = SimpleCommunicator;

    fn deref(&self) -> &SimpleCommunicator {
        &self.0
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if is_running() {
            // SAFETY: nothing uses it after this.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}

fn is_running() -> bool {
    environment::is_initialized() && !environment::is_finalized()
}

pub(super) fn null() -> MPI_Comm {
    // SAFETY: it is a constant.
    unsafe { ffi::RSMPI_COMM_NULL }
}

/// `color` as MPI reads it: `MPI_UNDEFINED` stands for none.
pub(super) fn color(color: c_int) -> Option<u64> {
    // SAFETY: it is a constant.
    (color != unsafe { ffi::RSMPI_UNDEFINED }).then_some(color as u64)
}

/// This process's rank in `MPI_COMM_WORLD` and its size, if MPI runs.
pub(super) fn place_in_world() -> Option<(usize, usize)> {
    let world = is_running().then(SimpleCommunicator::world)?;
    Some((world.rank() as usize, world.size() as usize))
}

/// Seconds since some moment in the past.
pub(super) fn seconds() -> f64 {
    static FIRST_CALL: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    FIRST_CALL.get_or_init(std::time::Instant::now).elapsed().as_secs_f64()
}

/// # Safety
/// `buffer` must be null or valid for the bytes.
pub(super) unsafe fn send(call: &str, tag: c_int, buffer: *mut c_void, bytes: c_int, to: c_int) {
    let armci = Armci::get(call);
    armci.expect_rank(call, "to", to);
    argument::amount(call, "tag", tag);
    // SAFETY: the caller vouches for the bytes.
    let message = unsafe {
        argument::array(call, "buffer", buffer.cast::<u8>(), argument::amount(call, "size", bytes))
    };
    armci.groups.world().communicator.process_at_rank(to).send_with_tag(message, tag);
}

/// Receives from one rank or from any, and gives the sender. `received` is told the length.
///
/// # Safety
/// `buffer` must be null or valid for `room` bytes, and `received` null or valid.
pub(super) unsafe fn receive(
    call: &str,
    tag: c_int,
    (buffer, room): (*mut c_void, c_int),
    received: *mut c_int,
    from: Option<c_int>,
) -> c_int {
    let armci = Armci::get(call);
    let (world, room) = (&armci.groups.world().communicator, argument::amount(call, "size", room));
    let (message, status) = match from {
        Some(from) => {
            armci.expect_rank(call, "from", from);
            world.process_at_rank(from).matched_probe_with_tag(tag)
        }
        None => world.any_process().matched_probe_with_tag(tag),
    };
    let (len, sender) = (status.count(u8::equivalent_datatype()), status.source_rank());
    if len as usize > room {
        fail(format_args!("{call} has room for {room} bytes, but PE {sender} has sent {len}"));
    }
    let buffer = argument::buffer(call, "buffer", buffer.cast::<u8>(), len as usize);
    // SAFETY: the caller vouches for both places.
    unsafe {
        message.matched_receive_into(slice::from_raw_parts_mut(buffer, len as usize));
        if let Some(received) = received.as_mut() {
            *received = len;
        }
    }
    sender
}
