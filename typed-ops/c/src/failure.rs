//! How a C program learns of its mistakes: one line, and the end of the job.

use std::fmt::Display;
use std::sync::Once;

use symheap_core::launch;

use crate::runtime::Runtime;

/// Ends the job with `symheap: PE 2: {mistake}`, whether or not the job has started.
#[cold]
pub(crate) fn fail(mistake: impl Display) -> ! {
    match Runtime::current() {
        Some(runtime) => runtime.job().refuse(format_args!("{mistake}")),
        None => launch::fail(&mistake.to_string()),
    }
}

/// Has a panic end the job like any other failure, before it can unwind towards C.
pub(crate) fn catch_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        std::panic::set_hook(Box::new(|panic| {
            let cause = panic.payload_as_str().unwrap_or("a panic");
            let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
            fail(format_args!("internal error{place}: {cause}"));
        }));
    });
}
