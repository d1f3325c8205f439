//! Starts and ends the process's job, for every interface.
//!
//! Starts are counted. The first one makes the job, and the finalize that matches it ends the job and
//! frees what the program has left allocated. A new job may start afterwards.

use std::sync::{Mutex, Once};

use symheap_core::base::{Result, lock};
use symheap_core::init::{Options, Start, Started};
use symheap_core::ops;
use symheap_core::runtime::Language;

use crate::base::address;
use crate::base::library::{Library, OrFail, fail};
use crate::shmem;
use crate::watch::NativeDebugInfo;

/// Calls of [`init`] that no [`finalize`] has matched yet.
static USERS: Mutex<usize> = Mutex::new(0);

/// Collective. Starts the job as its launcher and environment say, or counts one more user.
pub(crate) fn init(call: &'static str) -> &'static Library {
    init_with(call, |options| match symheap_core::init::start(options)? {
        Start::Joined(teams) => Ok(teams),
        Start::TestPassed => unreachable!("a C program does not run under libtest"),
    })
}

/// [`init`], where `start` makes the job if there is none.
pub(crate) fn init_with(
    call: &'static str,
    start: impl FnOnce(&Options) -> Result<Started>,
) -> &'static Library {
    catch_panics();
    let mut users = lock(&USERS);
    // A forked child has no part in its parent's job, but may have one of its own.
    if Library::current().is_some_and(|library| library.job().is_inherited()) {
        *users = 0;
        forget();
    }
    if *users == 0 {
        let spec = symheap_macros::digest!();
        // This keeps the constructor in a program that links statically.
        std::hint::black_box(&super::variables::ON_LOAD);
        let debug_info = Some(&NativeDebugInfo as _);
        let options = Options { language: Language::C, debug_info, spec, ..Options::default() };
        let teams = start(&options).unwrap_or_else(|error| fail(format_args!("{call}: {error}")));
        address::enable_fast_path(Library::install(teams));
    }
    *users += 1;
    Library::get(call)
}

/// Collective. A barrier for all users but the last, who leaves the job and frees its memory.
/// It does nothing after that, in a forked child, and while the job is being ended.
pub(crate) fn finalize(call: &'static str) {
    let mut users = lock(&USERS);
    if *users == 0 && Library::has_started() || Library::get(call).job().is_abandoned() {
        return;
    }
    *users -= 1;
    if *users > 0 {
        return ops::barrier(Library::get(call).world(), call).or_fail();
    }
    ops::finish(Library::get(call).world(), call).or_fail();
    // SAFETY: this is the box that `install` leaked, and the program has no other call under way.
    drop(unsafe { Box::from_raw(forget()) });
}

fn forget() -> *mut Library {
    address::disable_fast_path();
    shmem::forget_job();
    Library::uninstall()
}

/// Has a panic end the job like any other failure, before it can unwind towards C.
fn catch_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        std::panic::set_hook(Box::new(|panic| {
            let cause = panic.payload_as_str().unwrap_or("a panic");
            let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
            fail(format_args!("internal error{place}: {cause}"));
        }));
    });
}
