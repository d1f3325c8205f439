//! Which link a job takes, and what it says of that.

use libtest_mimic::Trial;
use symheap_tests::finish;

/// The words for the strict fabric if that is to serve, the variables, whether the job starts, and
/// part of what it says.
type LinkChoice = (Option<&'static str>, &'static str, bool, &'static str);

const CHOICES: [LinkChoice; 8] = [
    (None, "", true, "through MPI, since libfabric finds no RDMA hardware"),
    (Some(""), "", true, "on lo, since it has RDMA hardware"),
    (Some(""), "SYMHEAP_NETWORK=mpi", true, "through MPI, as SYMHEAP_NETWORK asks"),
    (
        None,
        "SYMHEAP_NETWORK=OFI FI_PROVIDER=sockets",
        true,
        "provider sockets on lo, as SYMHEAP_NETWORK asks",
    ),
    (
        None,
        "SYMHEAP_NETWORK=ofi FI_PROVIDER=cxi",
        false,
        "SYMHEAP_NETWORK is ofi, but libfabric has no provider for FI_PROVIDER=cxi",
    ),
    (None, "FI_PROVIDER=efa", false, "libfabric has no provider for FI_PROVIDER=efa"),
    (Some(""), "SYMHEAP_NETWORK=tcp", true, "through plain TCP, as SYMHEAP_NETWORK asks"),
    (None, "SYMHEAP_NETWORK=ucx", false, "SYMHEAP_NETWORK is \"ucx\""),
];

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    CHOICES.into_iter().map(|(fabric, variables, starts, says)| {
        let hardware = if fabric.is_some() { "with" } else { "without" };
        Trial::test(format!("choice::{hardware}_hardware {variables}"), move || {
            let mut job = crate::job(fabric, "1+1", env!("CARGO_BIN_EXE_scenario"));
            job.arg("never-finish")
                .env_remove("SYMHEAP_NETWORK")
                .env_remove("FI_PROVIDER")
                .env("SHMEM_DEBUG", "1");
            let ended = finish(job.envs(variables.split(' ').filter_map(|it| it.split_once('='))));
            let err = ended.err.replace("\\\"", "\"");
            assert!((ended.status == Some(0)) == starts && err.contains(says), "{ended:#?}");
            Ok(())
        })
    })
}
