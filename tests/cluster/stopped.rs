//! A target that cannot answer.

use std::fs;

use rustix::process::{Pid, Signal, getpid, kill_process};
use symheap::World;

/// A PE whose process is stopped for as long as this lives.
pub(crate) struct Stopped(Pid);

impl Stopped {
    /// Collective. PE 0 stops `pe`, which it can since simulated nodes share their process ids.
    pub(crate) fn by_pe_0(world: &World, pe: usize) -> Option<Self> {
        let pid = world.fcollect_value(getpid().as_raw_pid())[pe];
        (world.my_pe() == 0).then(|| {
            let stopped = Self(Pid::from_raw(pid).unwrap());
            kill_process(stopped.0, Signal::STOP).unwrap();
            let threads = || fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
            let stat = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("stat"));
            while !threads().flat_map(stat).all(|stat| stat.contains(") T ")) {
                std::thread::yield_now();
            }
            stopped
        })
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        kill_process(self.0, Signal::CONT).unwrap();
    }
}
