//! Context handles, and the routines that order and complete a context's operations.

use std::ffi::c_int;
use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use symheap_core::base::lock;
use symheap_core::memory::Addr;
use symheap_core::ops::Context;

use super::call::CallInfo;
use super::handle::HandleTable;
use super::team::TeamHandle;
use crate::base::library::{Library, OrFail, fail};
use crate::base::{address, pointer};

struct ContextEntry {
    context: Context,
    team: TeamHandle,
}

static CONTEXTS: HandleTable<ContextEntry> = HandleTable::new();

/// The live contexts of each team. They are destroyed with it.
static BY_TEAM: Mutex<FxHashMap<TeamHandle, FxHashSet<ContextHandle>>> =
    Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

/// `shmem_ctx_t`: one of the constants below, which the header repeats, or a handle of [`CONTEXTS`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct ContextHandle(usize);

impl ContextHandle {
    const INVALID: Self = Self(0);
    pub(crate) const DEFAULT: Self = Self(1);

    #[inline(always)]
    fn find(self) -> Option<&'static ContextEntry> {
        // SAFETY: any other handle comes from `create`.
        if self.0 > Self::DEFAULT.0 { unsafe { CONTEXTS.get(self.0) } } else { None }
    }

    /// Frees a context that [`create`] has made.
    fn remove(self) {
        // SAFETY: the handle comes from `create`.
        unsafe { CONTEXTS.remove(self.0) };
    }

    /// The fast path: see [`address::direct`]. `pe` is numbered in the context's team.
    #[inline(always)]
    pub(crate) fn direct<T>(
        self,
        own: *const u8,
        pe: c_int,
        reach: impl Fn(Addr, usize) -> Option<T>,
    ) -> Option<T> {
        let pe = pe.cast_unsigned() as usize;
        let pe = if self == Self::DEFAULT { pe } else { self.find()?.context.in_world(pe)? };
        address::direct(
            own,
            #[inline(always)]
            |at| reach(at, pe),
        )
    }

    /// The context, or a refusal of `call`.
    #[inline]
    pub(crate) fn get(self, call: &CallInfo) -> &'static Context {
        let library = Library::get(call);
        if self == Self::DEFAULT { &library.context } else { &self.entry(call).context }
    }

    fn entry(self, call: &CallInfo) -> &'static ContextEntry {
        self.find().unwrap_or_else(|| match self {
            Self::INVALID => fail(format_args!("{call} on SHMEM_CTX_INVALID")),
            _ => fail(format_args!("{call} on context {:#x}, which has been destroyed", self.0)),
        })
    }

    #[inline]
    fn unless_invalid(self, call: &CallInfo) -> Option<&'static Context> {
        (self != Self::INVALID).then(|| self.get(call))
    }
}

/// Every context has all the guarantees that the program's options could waive.
pub(crate) unsafe fn create(team: TeamHandle, ctx: *mut ContextHandle, call: &CallInfo) -> c_int {
    let made = team.unless_invalid(call).map(|members| {
        let context = Context::new(members.clone());
        let handle = ContextHandle(CONTEXTS.insert(ContextEntry { context, team }));
        lock(&BY_TEAM).entry(team).or_default().insert(handle);
        handle
    });
    // SAFETY: the caller vouches for `ctx`.
    unsafe { pointer::give(call, ctx, made.unwrap_or(ContextHandle::INVALID)) };
    made.is_none().into()
}

pub(crate) fn destroy(ctx: ContextHandle, call: &CallInfo) {
    if ctx == ContextHandle::DEFAULT {
        fail(format_args!("{call} of SHMEM_CTX_DEFAULT"));
    }
    let Some(context) = ctx.unless_invalid(call) else { return };
    context.quiet(call.name);
    let team = ctx.entry(call).team;
    lock(&BY_TEAM).get_mut(&team).map(|contexts| contexts.remove(&ctx));
    ctx.remove();
}

pub(crate) fn destroy_all_on(team: TeamHandle) {
    lock(&BY_TEAM).remove(&team).into_iter().flatten().for_each(ContextHandle::remove);
}

pub(crate) unsafe fn get_team(ctx: ContextHandle, team: *mut TeamHandle, call: &CallInfo) -> c_int {
    let found = match ctx {
        ContextHandle::INVALID => TeamHandle::INVALID,
        ContextHandle::DEFAULT => TeamHandle::WORLD,
        _ => ctx.entry(call).team,
    };
    // SAFETY: the caller vouches for `team`.
    unsafe { pointer::give(call, team, found) };
    (found == TeamHandle::INVALID).into()
}

#[inline]
pub(crate) fn fence(ctx: ContextHandle, call: &CallInfo) {
    let Some(context) = ctx.unless_invalid(call) else { return };
    context.fence(call.name);
}

#[inline]
pub(crate) fn quiet(ctx: ContextHandle, call: &CallInfo) {
    let Some(context) = ctx.unless_invalid(call) else { return };
    context.quiet(call.name);
}

pub(crate) unsafe fn quiet_pes(
    pes: *const c_int,
    count: usize,
    ctx: ContextHandle,
    call: &CallInfo,
) {
    let Some(context) = ctx.unless_invalid(call) else { return };
    // SAFETY: the caller vouches for the list.
    for &pe in unsafe { pointer::array(call, "PEs", pes, count) } {
        context.quiet_pe(call.name, pe as usize).or_fail();
    }
}

pub(crate) fn forget_all() {
    lock(&BY_TEAM).clear();
    CONTEXTS.clear();
}
