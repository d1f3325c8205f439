//! Lets other members read a buffer: in place if it is symmetric, and otherwise from a copy in scratch memory.

use super::Task;
use crate::backend::network::NodeMemory;
use crate::memory::{Local, Place};
use crate::runtime::Temporary;

/// A buffer that other PEs can address.
pub(super) struct Exposed<'a> {
    pub(super) local: Local<'a>,
    pub(super) place: Place,
    /// Its copy, if it is staged.
    pub(super) temporary: Option<Temporary<'a>>,
}

/// `buffer` itself if other PEs can address it, and if `on_host` their processors too.
pub(super) fn in_place<'a>(
    task: &Task<'a>,
    buffer: Local<'a>,
    len: usize,
    on_host: bool,
) -> Option<Exposed<'a>> {
    let addr = buffer.addr.filter(|_| !(on_host && buffer.on_device))?;
    let place = addr.place(task.job.placement().my_pe(), len)?;
    (!task.job.is_foreign(buffer)).then_some(Exposed { local: buffer, place, temporary: None })
}

/// `len` bytes of scratch memory.
pub(super) fn stage<'a>(task: &Task<'a>, len: usize) -> Exposed<'a> {
    let temporary = task.job.scratch.temporary(len).unwrap_or_else(|error| {
        task.node().fail(format_args!("{} cannot stage its private buffer: {error}", task.name))
    });
    let exposed =
        in_place(task, temporary.local(), len, true).expect("scratch memory is symmetric");
    Exposed { temporary: Some(temporary), ..exposed }
}

/// `buffer` in place if that will do, or else a copy.
///
/// # Safety
/// `buffer` must be valid for `len` bytes.
pub(super) unsafe fn expose<'a>(
    task: &Task<'a>,
    buffer: Local<'a>,
    len: usize,
    on_host: bool,
) -> Exposed<'a> {
    // Others must see what this PE has asked its GPU to write there.
    task.node().complete_gpu();
    in_place(task, buffer, len, on_host).unwrap_or_else(|| {
        let staged = stage(task, len);
        // SAFETY: the caller vouches for `buffer`, and the stage is as long.
        unsafe { task.node().copy(staged.local, buffer, len) };
        staged
    })
}

/// The address of `len` bytes that a member on this node has exposed.
pub(super) fn resolve<'a>(task: &Task<'a>, place: Place, len: usize) -> Local<'a> {
    task.node().expect(task.node().resolve(place, len))
}

/// A copy of `source` in scratch memory, if a collective that writes `dest` would overwrite it. Each comes with its
/// length.
///
/// # Safety
/// `source` must be valid for its length.
#[inline]
pub(super) unsafe fn set_apart<'a>(
    task: &Task<'a>,
    (dest, dest_len): (Local, usize),
    (source, len): (Local, usize),
) -> Option<Exposed<'a>> {
    let (to, from) = (dest.ptr.addr(), source.ptr.addr());
    (to < from + len && from < to + dest_len).then(|| {
        let copy = stage(task, len);
        // SAFETY: the caller vouches for the source, and the copy is as long.
        unsafe { task.node().copy(copy.local, source, len) };
        copy
    })
}
