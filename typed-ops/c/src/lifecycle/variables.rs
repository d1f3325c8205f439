//! Sets what a job on several nodes needs of MPI and CUDA, unless the user has.
//!
//! Done as the library loads, that holds in whichever order those, profilers and this library were linked
//! and started. On one node nothing is set, since each setting has a price.

use symheap_core::base::system;
use symheap_core::init;

/// These raise the level of `MPI_Init`, but not that of `MPI_Init_thread`.
const FOR_MPI: [(&str, &str); 2] =
    [("OMPI_MPI_THREAD_LEVEL", "3"), ("MPIR_CVAR_DEFAULT_THREAD_LEVEL", "MPI_THREAD_MULTIPLE")];

/// To load a kernel at its first launch, CUDA holds up all later work until the earlier has ended.
/// That may be a kernel which waits for one of the proxy's copies.
const FOR_CUDA: [(&str, &str); 1] = [("CUDA_MODULE_LOADING", "EAGER")];

/// Pairs of variables that a launcher sets to the same count for a job on one node. One that is no name
/// stands for itself.
const ONE_NODE: [[&str; 2]; 4] = [
    ["LOCAL_WORLD_SIZE", "WORLD_SIZE"],
    ["OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"],
    ["MPI_LOCALNRANKS", "PMI_SIZE"],
    ["SLURM_STEP_NUM_NODES", "1"],
];

#[used]
#[unsafe(link_section = ".init_array")]
pub(super) static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        let value = |name: &str| std::env::var(name).ok();
        let is_one_node =
            |[local, all]: [&str; 2]| Some(value(local)? == value(all).unwrap_or(all.into()));
        let may_span_nodes = ONE_NODE.into_iter().find_map(is_one_node) != Some(true);
        if may_span_nodes && init::has_external_launcher() && system::threads() == 1 {
            let for_mpi = FOR_MPI.iter().filter(|_| cfg!(feature = "mpi"));
            let for_cuda = FOR_CUDA.iter().filter(|_| cfg!(feature = "cuda"));
            for (name, setting) in for_mpi.chain(for_cuda).filter(|(name, _)| value(name).is_none())
            {
                // SAFETY: there is no other thread to read the environment.
                unsafe { std::env::set_var(name, setting) };
            }
        }
    }
    on_load
};

/// Whether they ask MPI for `MPI_THREAD_MULTIPLE`.
#[cfg(feature = "mpi")]
pub(super) fn ask_for_threads() -> bool {
    FOR_MPI.iter().any(|(name, multiple)| {
        std::env::var(name).is_ok_and(|value| value.trim().eq_ignore_ascii_case(multiple))
    })
}
