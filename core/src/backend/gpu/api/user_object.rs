//! Ties a value's life to a graph's, as a user object. CUDA's and HIP's calls for that differ only in their
//! names.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

use libloading::Library;

use super::{GraphOwned, RawHandle, failure};
use crate::base::Result;

type Handle = *mut c_void;
type CaptureInfo =
    unsafe extern "C" fn(Handle, *mut c_int, *mut u64, *mut Handle, Handle, Handle) -> c_int;
type Create = unsafe extern "C" fn(
    *mut Handle,
    Handle,
    unsafe extern "C" fn(Handle),
    c_uint,
    c_uint,
) -> c_int;
type Retain = unsafe extern "C" fn(Handle, Handle, c_uint, c_uint) -> c_int;

const NO_DESTRUCTOR_SYNC: c_uint = 1;
const MOVE_REFERENCE: c_uint = 1;

unsafe extern "C" fn destroy(value: Handle) {
    // SAFETY: `keep_with_capture` has boxed it, and the driver calls this once.
    drop(unsafe { Box::from_raw(value.cast::<GraphOwned>()) });
}

/// See [`super::Driver::keep_with_capture`]. The names of `library`'s functions begin with `prefix`.
pub(super) unsafe fn keep_with_capture(
    library: &Library,
    prefix: &str,
    stream: RawHandle,
    value: GraphOwned,
) -> Result<()> {
    let value = Box::into_raw(Box::new(value)).cast();
    let (mut status, mut id, mut graph, mut object) = (0, 0, ptr::null_mut(), ptr::null_mut());
    // SAFETY: the types are those of both vendors' headers, and the caller vouches for the stream.
    let codes = unsafe {
        let (Ok(capture_info), Ok(create), Ok(retain)) = (
            library.get::<CaptureInfo>(&format!("{prefix}StreamGetCaptureInfo_v2")),
            library.get::<Create>(&format!("{prefix}UserObjectCreate")),
            library.get::<Retain>(&format!("{prefix}GraphRetainUserObject")),
        ) else {
            // Before ROCm 5.3 nothing tells of a graph's end.
            return Ok(());
        };
        [
            capture_info(
                stream.0,
                &mut status,
                &mut id,
                &mut graph,
                ptr::null_mut(),
                ptr::null_mut(),
            ),
            create(&mut object, value, destroy, 1, NO_DESTRUCTOR_SYNC),
            retain(graph, object, 1, MOVE_REFERENCE),
        ]
    };
    match codes.into_iter().find(|&code| code != 0) {
        None => Ok(()),
        Some(code) => Err(failure(format!("cannot give a graph a user object: error {code}"))),
    }
}
