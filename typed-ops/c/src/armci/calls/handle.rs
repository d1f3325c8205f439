//! The handles of non-blocking calls. A handle knows only which rank its operations went to.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;

use symheap_core::base::lock;
use symheap_core::ops::PendingQuiet;

use crate::armci::state::Armci;
use crate::base::library::OrFail;

/// What the handles that a test has found busy still wait for, by their addresses. Later operations to the same
/// rank thus do not keep them busy.
static TESTED: Mutex<BTreeMap<usize, PendingQuiet>> = Mutex::new(BTreeMap::new());

/// A program may abandon a handle. One whose entry has made room only begins its test anew.
const MOST_TESTED: usize = 4096;

/// `armci_hdl_t`.
#[repr(C)]
pub(in crate::armci) struct RequestHandle {
    /// One more than the rank that its operations went to, [`Self::IDLE`] or [`Self::SEVERAL`]. Any
    /// other value, as in a handle that the program never set up, counts as several.
    pending: c_int,
}

impl RequestHandle {
    const IDLE: c_int = 0;
    const SEVERAL: c_int = -1;
    /// Several, and it has an entry in [`TESTED`].
    const UNDER_TEST: c_int = -2;
    pub(in crate::armci) const NEW: Self = Self { pending: Self::IDLE };

    #[inline(always)]
    pub(super) fn add(&mut self, pe: usize) {
        let mine = pe as c_int + 1;
        self.pending =
            if [Self::IDLE, mine].contains(&self.pending) { mine } else { Self::SEVERAL };
    }

    /// The rank that its operations went to, if there is just one.
    fn rank(&self, armci: &Armci) -> Option<usize> {
        (self.pending as usize).checked_sub(1).filter(|&pe| pe < armci.context().team().n_pes())
    }

    /// Completes the handle's operations, or for a null handle all.
    ///
    /// # Safety
    /// `handle` must be null or valid.
    pub(in crate::armci) unsafe fn wait(call: &'static str, handle: *mut Self) {
        let (armci, all) = (Armci::get(call), Self { pending: Self::SEVERAL });
        // SAFETY: the caller vouches for the handle.
        let handle =
            unsafe { handle.as_mut() }.map_or(all, |handle| std::mem::replace(handle, Self::NEW));
        match handle.rank(armci) {
            Some(pe) => armci.context().quiet_pe(call, pe).or_fail(),
            None if handle.pending == Self::IDLE => {}
            None => armci.context().quiet(call),
        }
    }

    /// Whether the handle still has operations under way.
    ///
    /// # Safety
    /// As for [`Self::wait`].
    pub(in crate::armci) unsafe fn is_busy(call: &'static str, handle: *mut Self) -> bool {
        let armci = Armci::get(call);
        // SAFETY: the caller vouches for the handle.
        let open = unsafe { handle.as_mut() }
            .filter(|it| it.pending != Self::IDLE && !armci.world().is_on_one_node());
        let begun = open.and_then(|it| {
            let earlier =
                lock(&TESTED).remove(&handle.addr()).filter(|_| it.pending == Self::UNDER_TEST);
            Some((earlier.or_else(|| armci.context().begin_quiet(it.rank(armci)))?, it))
        });
        let Some((mut quiet, it)) = begun else {
            // SAFETY: as above.
            unsafe { Self::wait(call, handle) };
            return false;
        };
        let is_busy = !armci.context().test_quiet(call, &mut quiet);
        it.pending = if is_busy { Self::UNDER_TEST } else { Self::IDLE };
        if is_busy {
            let mut tested = lock(&TESTED);
            if tested.len() == MOST_TESTED {
                tested.pop_first();
            }
            tested.insert(handle.addr(), quiet);
        }
        is_busy
    }
}
