//! What Linux says of this machine and process.

use std::fs;
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity};

/// Bytes of memory that this process's control group, or else the machine, has.
pub(super) fn memory() -> usize {
    let info = rustix::system::sysinfo();
    let machine = info.totalram as usize * info.mem_unit as usize;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits =
        groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
            ("", path) => Some(("/sys/fs/cgroup", path, "memory.max")),
            ("memory", path) => Some(("/sys/fs/cgroup/memory", path, "memory.limit_in_bytes")),
            _ => None,
        });
    limits
        .flat_map(|(root, path, file)| {
            Path::new(path).ancestors().map(move |group| Path::new(root).join(group).join(file))
        })
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
        .fold(machine, usize::min)
}

/// The processors that this thread may run on.
pub(crate) fn cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect()
}

/// The threads of this process.
pub(crate) fn threads() -> usize {
    fs::read_dir("/proc/self/task").map_or(usize::MAX, Iterator::count)
}
