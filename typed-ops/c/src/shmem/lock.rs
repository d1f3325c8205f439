//! Locks.

use std::ffi::c_int;

use symheap_core::sync::Lock;

use super::Call;
use crate::runtime::Runtime;

#[inline(always)]
fn at(word: *mut u8, call: &Call) -> Lock<'static> {
    let runtime = Runtime::get(call);
    let (context, at) = (&runtime.context, runtime.remote(call, word));
    // An array of locks has its queues spread over the PEs.
    let home = (at.offset / 8) as u32 % context.team().n_pes() as u32;
    Lock { context, call: call.name, at, home: home as usize }
}

#[inline(never)]
pub(super) fn set(word: *mut u8, call: &Call) {
    at(word, call).acquire();
}

#[inline(never)]
pub(super) fn test(word: *mut u8, call: &Call) -> c_int {
    (!at(word, call).try_acquire()).into()
}

#[inline(never)]
pub(super) fn clear(word: *mut u8, call: &Call) {
    at(word, call).release();
}
