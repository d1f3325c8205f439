//! Groups: a team and a communicator with the same members.
//!
//! Only the members of a new group meet. So it makes no difference whether the parent's other ranks
//! make the same call, make a disjoint group, or do not call at all: programs do all three.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use mpi::ffi::MPI_Comm;
use symheap_core::Team;

use super::communicator::{self, Communicator};
use super::registry::Registry;
use super::topology::Scope;
use super::{Armci, argument};
use crate::failure::fail;

/// `ARMCI_Group`, which programs copy freely.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Handle {
    communicator: MPI_Comm,
    pub(super) rank: c_int,
    pub(super) size: c_int,
    /// Its number in the registry, or zero outside the group.
    number: usize,
}

impl Handle {
    fn outsider() -> Self {
        Self { communicator: communicator::null(), rank: -1, size: 0, number: 0 }
    }

    /// The program's handle, which may be an outsider's but must not be stale.
    ///
    /// # Safety
    /// `handle` must be null or valid.
    pub(super) unsafe fn read(call: &str, handle: *mut Self) -> Self {
        // SAFETY: the caller vouches for the handle.
        let handle = unsafe { *argument::present(call, "group", handle) };
        Armci::get(call).groups.find(call, handle);
        handle
    }
}

pub(super) struct Group {
    pub(super) team: Arc<Team>,
    pub(super) communicator: Communicator,
    /// The teams of its scopes, made on first use.
    scopes: [OnceLock<Option<Arc<Team>>>; Scope::ALL.len()],
}

impl Group {
    /// The group behind the program's handle, of which this PE must be a member.
    ///
    /// # Safety
    /// `handle` must be null or valid.
    pub(super) unsafe fn behind(call: &str, handle: *mut Handle) -> Arc<Self> {
        // SAFETY: the caller vouches for the handle.
        let handle = unsafe { *argument::present(call, "group", handle) };
        Armci::get(call).groups.expect(call, handle)
    }

    /// Collective over the members in `scope`. Their team, if this PE is one of them.
    pub(super) fn within(&self, call: &'static str, scope: Scope) -> Option<&Team> {
        let make = || {
            let context = Armci::get(call).context();
            let members = scope.members(&self.team);
            if members.len() == self.team.n_pes() {
                return Some(self.team.clone());
            }
            members.contains(&context.my_pe()).then(|| Team::rendezvous(context, call, &members))
        };
        self.scopes[scope as usize].get_or_init(make).as_deref()
    }
}

pub(super) struct Groups {
    /// All ranks, for nothing but making the groups' communicators.
    maker: Communicator,
    live: Registry<Group>,
    world: (usize, Arc<Group>),
    /// The number of the default group. The registry's lock orders the group itself.
    default: AtomicUsize,
}

impl Groups {
    /// Collective over the `world`, whose PEs are the ranks of `maker`.
    pub(super) fn new(world: &Arc<Team>, maker: Communicator) -> Self {
        let (live, world) = (Registry::default(), Self::make(&maker, world.clone()));
        let number = live.insert(world.clone());
        Self { maker, live, world: (number, world), default: number.into() }
    }

    fn make(maker: &Communicator, team: Arc<Team>) -> Arc<Group> {
        Arc::new(Group { communicator: maker.of_team(&team), team, scopes: Default::default() })
    }

    pub(super) fn world(&self) -> &Group {
        &self.world.1
    }

    pub(super) fn world_handle(&self) -> Handle {
        self.handle(self.world.0)
    }

    pub(super) fn default_handle(&self) -> Handle {
        self.handle(self.default.load(Relaxed))
    }

    pub(super) fn set_default(&self, call: &str, handle: Handle) {
        self.expect(call, handle);
        self.default.store(handle.number, Relaxed);
    }

    /// Collective over the new members, which are given as ranks of `parent`.
    ///
    /// # Safety
    /// `ranks` must be null or valid for `size` entries.
    pub(super) unsafe fn create(
        &self,
        call: &'static str,
        parent: Handle,
        ranks: *mut c_int,
        size: c_int,
    ) -> Handle {
        let (context, parent) = (Armci::get(call).context(), self.expect(call, parent));
        // SAFETY: the caller vouches for the array.
        let ranks =
            unsafe { argument::array(call, "ranks", ranks, argument::amount(call, "size", size)) };
        let members: Vec<_> =
            ranks.iter().map(|&rank| parent.team.expect_pe(call, "with", rank as usize)).collect();
        self.adopt(
            members.contains(&context.my_pe()).then(|| Team::rendezvous(context, call, &members)),
        )
    }

    /// Collective over `parent`, as `MPI_Comm_split` is.
    pub(super) fn split(
        &self,
        call: &'static str,
        parent: Handle,
        color: c_int,
        key: c_int,
    ) -> Handle {
        let team =
            self.expect(call, parent).team.split(call, communicator::color(color), key.into());
        self.adopt(team.unwrap_or_else(|error| fail(format_args!("{call}: {error}"))))
    }

    /// Frees the group, if this PE is a member, and leaves an outsider's handle.
    ///
    /// # Safety
    /// `handle` must be null or valid.
    pub(super) unsafe fn free(&self, call: &str, handle: *mut Handle) {
        // SAFETY: the caller vouches for the handle.
        let number = unsafe { Handle::read(call, handle) }.number;
        if number == self.world.0 {
            fail(format_args!("{call} of the world group"));
        }
        _ = self.default.compare_exchange(number, self.world.0, Relaxed, Relaxed);
        self.live.remove(number);
        // SAFETY: as above. A member's keeps its number, so that a second free shows.
        unsafe { handle.write(Handle { number, ..Handle::outsider() }) };
    }

    fn adopt(&self, team: Option<Arc<Team>>) -> Handle {
        self.handle(team.map_or(0, |team| self.live.insert(Self::make(&self.maker, team))))
    }

    fn handle(&self, number: usize) -> Handle {
        self.live.get(number).map_or_else(Handle::outsider, |group| Handle {
            communicator: group.communicator.raw(),
            rank: group.team.my_pe() as c_int,
            size: group.team.n_pes() as c_int,
            number,
        })
    }

    /// `None` for an outsider.
    fn find(&self, call: &str, handle: Handle) -> Option<Arc<Group>> {
        let stale =
            || fail(format_args!("{call} on a group that has been freed, or was never made"));
        (handle.number != 0).then(|| self.live.get(handle.number).unwrap_or_else(stale))
    }

    fn expect(&self, call: &str, handle: Handle) -> Arc<Group> {
        self.find(call, handle).unwrap_or_else(|| {
            fail(format_args!("{call} on a group that this PE is not a member of"))
        })
    }
}
