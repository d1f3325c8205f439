//! Programs under `mpirun`, on one node and on two.

use std::process::Command;

use crate::installation::{limited, oshrun, program, run, source};

fn on_nodes(layout: &str, file: &'static str) -> Command {
    let mut command = limited(source("../simulate-nodes"));
    command.arg(layout).arg(program(file));
    command
}

#[test]
fn a_program_may_call_mpi_itself() {
    for scenario in ["shmem_first", "mpi_first", "communicator", "attributes"] {
        run(on_nodes("3", "with_mpi.cpp").arg(scenario)).succeeded();
    }
}

#[test]
fn under_oshrun_such_a_program_is_sent_to_mpirun() {
    let ran = run(oshrun(2, program("with_mpi.cpp")).arg("mpi_first"));
    assert_eq!(ran.status, Some(1));
    assert!(
        ran.err.contains("has started MPI itself, so it must be run with mpirun"),
        "{}",
        ran.err
    );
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
        run(on_nodes("2+1", file).arg(scenario)).succeeded();
    }
}

#[test]
fn global_exit_gives_its_status() {
    for status in [0, 7] {
        let ran = run(on_nodes("3", "lifetime.c").args(["global_exit", &status.to_string()]));
        assert_eq!(ran.status, Some(status), "{}", ran.err);
    }
}
