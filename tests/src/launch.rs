//! The commands that start jobs.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

/// What starts a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Launcher {
    /// The program itself, by `SYMHEAP_PES`.
    Local,
    /// `mpirun`, or the program that `MPIRUN` names.
    Mpi,
}

impl Launcher {
    /// Those that this build can run under.
    pub const ALL: &[Self] =
        if cfg!(feature = "mpi") { &[Self::Local, Self::Mpi] } else { &[Self::Local] };

    /// Whether [`Self::Mpi`] is MPICH's.
    pub fn is_mpich() -> bool {
        std::env::var("MPIRUN").is_ok_and(|launcher| launcher.contains("mpich"))
    }

    /// The command that runs `program` on `pes` PEs.
    pub fn command(self, pes: usize, program: impl AsRef<OsStr>) -> Command {
        let mut command = match self {
            Self::Local => {
                let mut command = Command::new(program);
                command.env("SYMHEAP_PES", pes.to_string());
                command
            }
            Self::Mpi => {
                let mut command =
                    Command::new(std::env::var_os("MPIRUN").unwrap_or("mpirun".into()));
                command.args(["-n", &pes.to_string()]).arg(program).envs([
                    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
                    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
                    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
                    ("OMPI_MCA_oob_tcp_if_include", "lo"),
                    ("OMPI_MCA_pml", "ob1"),
                    ("OMPI_MCA_btl", "self,vader"),
                    ("UCX_TLS", "sm,self"),
                ]);
                command
            }
        };
        command.env("RUST_BACKTRACE", "0").stdin(Stdio::null());
        command
    }
}

/// The ways to lie on two nodes that matrices and examples go through, if this build can.
pub const LAYOUTS: &[&str] =
    if cfg!(feature = "mpi") { &["1+1", "2+2", "1+3", "--round-robin 2+2"] } else { &[] };

/// The command that runs `program` on simulated nodes. `layout` has `simulate-nodes`'s arguments.
pub fn on_nodes(layout: &str, program: impl AsRef<OsStr>) -> Command {
    // A bundle of the GPU's tests runs far from the sources.
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/simulate-nodes");
    let mut command = Command::new(std::env::var_os("SIMULATE_NODES").unwrap_or(script.into()));
    command.args(Launcher::is_mpich().then_some("--mpich"));
    command.args(layout.split(' ')).arg(program).env("RUST_BACKTRACE", "0").stdin(Stdio::null());
    command
}
