//! Kills one PE of a busy job at a random moment, start-up included, and times the job's end. It
//! fails if a job succeeds or hangs, or if a process is left. With feature `mpi` it tries `mpirun` too.

use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use symheap_tests::{Launcher, is_running, kill, median};

const PES: usize = 4;

fn main() {
    let mut random = fastrand::Rng::with_seed(1);
    for &launcher in Launcher::ALL {
        let (jobs, latest) =
            if launcher == Launcher::Local { (200, 20_000) } else { (20, 600_000) };
        let files = || std::fs::read_dir("/dev/shm").map_or(0, Iterator::count);
        let before = files();
        let times: Vec<_> = (0..jobs)
            .map(|_| one_job(launcher, Duration::from_micros(random.u64(..latest)), &mut random))
            .collect();
        let (worst, left) =
            (times.iter().copied().fold(0.0, f64::max), files().saturating_sub(before));
        println!(
            "{launcher:?}: {jobs} jobs ended {:.3} s after the kill (median), at worst {worst:.3} s; {left} new files in /dev/shm",
            median(times)
        );
    }
}

fn one_job(launcher: Launcher, delay: Duration, random: &mut fastrand::Rng) -> f64 {
    let mut command = launcher.command(PES, env!("CARGO_BIN_EXE_scenario"));
    let mut job = command.arg("busy").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    sleep(delay);
    let mut pes = Vec::new();
    while pes.is_empty() {
        pes = pes_below(job.id());
    }
    kill(pes[random.usize(..pes.len())].cast_signed(), libc::SIGKILL);
    let killed = Instant::now();
    pes.extend(pes_below(job.id()));
    while job.try_wait().unwrap().is_none() || pes.iter().copied().any(is_running) {
        assert!(
            killed.elapsed() < Duration::from_secs(30),
            "job {} hangs, or has left a process",
            job.id()
        );
        sleep(Duration::from_micros(500));
    }
    assert!(!job.wait().unwrap().success());
    killed.elapsed().as_secs_f64()
}

/// The descendants of `ancestor` that run the scenario.
fn pes_below(ancestor: u32) -> Vec<u32> {
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let threads =
        std::fs::read_dir(format!("/proc/{ancestor}/task")).into_iter().flatten().flatten();
    let children = threads.map(|thread| read(thread.path().join("children"))).collect::<String>();
    let children = children.split_whitespace().filter_map(|pid| pid.parse().ok());
    children
        .flat_map(|pid| {
            if read(format!("/proc/{pid}/comm").into()) == "scenario\n" {
                vec![pid]
            } else {
                pes_below(pid)
            }
        })
        .collect()
}
