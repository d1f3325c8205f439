//! The one-sided `_on_stream` routines, and opening the GPU.
//!
//! Each function has the name of the one that the host's routine calls. Collectives and strided
//! transfers on a stream share their functions with the host's.

use std::ffi::c_int;

use symheap_core::memory::{Action, Addr, Reply};
use symheap_core::ops::Operation;
use symheap_core::ops::gpu::{self, FindState};

use super::atomic::op::Op;
use super::call::{CValue, CallInfo};
use super::context::ContextHandle;
use super::team::TeamHandle;
use super::{atomic, memory, rma, wait};
use crate::base::address;
use crate::base::library::{Library, OrFail, fail};

const WORLD: ContextHandle = ContextHandle::DEFAULT;

/// # Safety
/// The operation's local buffer must be valid until the stream has got that far.
unsafe fn enqueue(operation: Operation<Addr>, pe: c_int, call: &CallInfo) {
    let (context, stream) = (&Library::get(call).context, call.stream());
    // SAFETY: the caller vouches for the local buffer.
    unsafe { context.issue(call.name, operation, pe as usize, Some(&stream)) }.or_fail();
}

/// Collective. Returns 1 if no PE has a GPU. Otherwise later allocations lie where both the host and
/// kernels can address them, unless `SYMHEAP_HEAP` names a heap.
pub(crate) fn open_gpu(call: &CallInfo) -> c_int {
    let library = Library::get(call);
    let kind = gpu::open_any(library.world(), call.name).or_fail();
    let Some(kind) = kind.unwrap_or_else(|error| fail(format_args!("{call}: {error}"))) else {
        return 1;
    };
    memory::prefer(kind);
    address::enable_fast_path(library);
    0
}

#[unsafe(no_mangle)]
extern "C" fn symheap_add_kernels(find: FindState) {
    gpu::add_kernels(find);
}

#[unsafe(no_mangle)]
extern "C" fn symheap_remove_kernels(find: FindState) {
    gpu::remove_kernels(find);
}

pub(crate) unsafe fn put(
    dest: *mut u8,
    source: *const u8,
    count: usize,
    pe: c_int,
    call: &CallInfo,
) {
    // SAFETY: the caller vouches for the local side.
    unsafe { rma::contiguous(dest, source, count, pe, Action::Put, WORLD, call) }
}

pub(crate) unsafe fn get(
    dest: *mut u8,
    source: *const u8,
    count: usize,
    pe: c_int,
    call: &CallInfo,
) {
    // SAFETY: the caller vouches for the local side.
    unsafe { rma::contiguous(dest, source, count, pe, Action::Get, WORLD, call) }
}

pub(crate) fn store<T: CValue>(dest: *mut u8, value: T, pe: c_int, call: &CallInfo) {
    let bytes = &value.to_bits().to_le_bytes()[..size_of::<T>()];
    // SAFETY: the bytes are copied before the call returns.
    unsafe { enqueue(Operation::Store(Library::get(call).remote(call, dest), bytes), pe, call) }
}

#[expect(clippy::too_many_arguments, reason = "the standard's signature")]
pub(crate) unsafe fn put_signal(
    dest: *mut u8,
    source: *const u8,
    count: usize,
    flag: *mut u8,
    value: u64,
    operator: c_int,
    pe: c_int,
    call: &CallInfo,
) {
    let (flag, signal) =
        (Library::get(call).remote(call, flag), atomic::signal(operator, value, call));
    // SAFETY: the caller vouches for the local side, and the signal has none.
    unsafe {
        put(dest, source, count, pe, call);
        enqueue(Operation::Atomic(flag, signal, Reply::Discard), pe, call);
    }
}

pub(crate) fn update<T: CValue, O: Op>(
    own: *const u8,
    compare: T,
    value: T,
    pe: c_int,
    call: &CallInfo,
) {
    let (word, atomic) =
        (Library::get(call).remote(call, own), atomic::operation::<T, O>(compare, value));
    // SAFETY: there is no local buffer.
    unsafe { enqueue(Operation::Atomic(word, atomic, Reply::Discard), pe, call) }
}

pub(crate) unsafe fn fetch_into<T: CValue, O: Op>(
    to: *mut u8,
    own: *const u8,
    compare: T,
    value: T,
    pe: c_int,
    call: &CallInfo,
) {
    let old = Library::get(call).bytes(call, to, size_of::<T>());
    let (word, atomic) =
        (Library::get(call).remote(call, own), atomic::operation::<T, O>(compare, value));
    // SAFETY: the caller vouches for `to`.
    unsafe { enqueue(Operation::Atomic(word, atomic, Reply::Store(old)), pe, call) }
}

pub(crate) fn until<T: CValue>(signal: *const u8, cmp: c_int, value: T, call: &CallInfo) {
    let (library, stream) = (Library::get(call), call.stream());
    let (signal, until) = (library.remote(call, signal), wait::condition(cmp, value, call));
    stream.wait(&library.context, call, signal, until).or_fail();
}

pub(crate) fn quiet(call: &CallInfo) {
    call.stream().quiet(call).or_fail();
}

pub(crate) fn barrier(team: TeamHandle, call: &CallInfo) {
    call.stream().barrier(team.get(call), call.name).or_fail();
}
