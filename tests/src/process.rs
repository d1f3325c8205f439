//! What Linux says of processes, and signals to them.

use std::time::Duration;

/// A size from this process's `/proc` status, such as `VmRSS`, in bytes.
pub fn status_bytes(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
}

/// Whether process `pid` still runs. One that only waits to be reaped does not.
pub fn is_running(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Sends a signal to a process, or to a group if `pid` is negative.
pub fn kill(pid: i32, signal: i32) {
    // SAFETY: it has no preconditions.
    unsafe { libc::kill(pid, signal) };
}

/// Whether the processes `pids` all end within `seconds`. If not, it kills them.
pub fn all_end(pids: &[u32], seconds: u32) -> bool {
    let running = || pids.iter().copied().filter(|&pid| is_running(pid));
    let is_over = (0..100 * seconds).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        running().next().is_none()
    });
    running().for_each(|pid| kill(pid.cast_signed(), libc::SIGKILL));
    is_over
}
