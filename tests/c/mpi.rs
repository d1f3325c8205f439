//! Programs under `mpirun`, on one node and on two.

use symheap_tests::Launcher;

use crate::installation::{job, on_nodes, oshrun, program, run};

#[test]
fn a_program_may_call_mpi_itself() {
    for scenario in ["shmem_alone", "communicator", "attributes"] {
        run(job(Launcher::Mpi, 3, program("with_mpi.cpp")).arg(scenario)).succeeded();
    }
}

#[test]
fn the_two_libraries_start_and_end_in_any_order() {
    for scenario in ["shmem_outside", "mpi_outside", "shmem_earlier", "mpi_earlier"] {
        run(job(Launcher::Mpi, 2, program("with_mpi.cpp")).arg(scenario)).succeeded();
    }
    for scenario in ["shmem_outside", "mpi_earlier"] {
        run(on_nodes("1+1", program("with_mpi.cpp")).arg(scenario)).succeeded();
    }
}

#[test]
fn under_oshrun_such_a_program_is_sent_to_mpirun() {
    for scenario in ["mpi_outside", "shmem_outside"] {
        run(oshrun(2, program("with_mpi.cpp")).arg(scenario))
            .said(1, "symheap: PE *: this program * MPI itself, so it must be run with mpirun*");
    }
}

#[test]
fn other_nodes_reach_globals_teams_and_locks() {
    for (file, scenario) in [
        ("memory.c", "globals"),
        ("memory.c", "strides"),
        ("together.c", "active_sets"),
        ("together.c", "threads"),
        ("lifetime.c", "again"),
        ("lifetime.c", "old_names"),
        ("lifetime.c", "no_finalize"),
    ] {
        run(on_nodes("2+1", program(file)).arg(scenario)).succeeded();
    }
}

#[test]
fn global_exit_gives_its_status() {
    for status in [0, 7] {
        let ran =
            run(job(Launcher::Mpi, 3, program("lifetime.c"))
                .args(["global_exit", &status.to_string()]));
        assert_eq!(ran.status, Some(status), "{}", ran.err);
    }
}
