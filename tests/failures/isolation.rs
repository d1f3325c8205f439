//! Children and other users stay out of a job.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use symheap_tests::{Launcher, kill};

use crate::{SCENARIO, everywhere, finish, scenario};

#[test]
fn a_spawned_child_starts_its_own_job() {
    everywhere(3, "spawn").for_each(|ended| assert_eq!(ended.succeeded().out, "PE 0 of 1\n"));
}

#[test]
fn a_forked_child_cannot_disturb_the_job() {
    for ended in everywhere(2, "fork") {
        let said = ended.succeeded().err;
        assert!(said.contains("a forked child cannot wait in barrier_all"), "{said}");
    }
}

#[test]
#[ignore = "needs root, to act as another user"]
fn another_user_can_neither_open_the_heap_nor_join() {
    const NOBODY: u32 = 65534;
    let mut job = scenario(Launcher::Local, 2, "linger")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(job.stdout.take().unwrap()).lines();
    let pe = lines.next().unwrap().unwrap();
    let copy = std::env::temp_dir().join(format!("symheap-scenario-{pe}"));
    assert!(Command::new("install").arg(SCENARIO).arg(&copy).status().unwrap().success());

    let files =
        std::fs::read_dir(format!("/proc/{pe}/fd")).unwrap().map(|entry| entry.unwrap().path());
    let heaps: Vec<_> = files
        .filter(|file| {
            file.read_link().is_ok_and(|to| to.to_string_lossy().contains("symheap-heap"))
        })
        .collect();
    let modes: Vec<_> =
        heaps.iter().map(|heap| heap.metadata().unwrap().permissions().mode() & 0o777).collect();
    let reads: Vec<_> = heaps
        .iter()
        .map(|heap| finish(Command::new("head").arg("-c1").arg(heap).uid(NOBODY).gid(NOBODY)))
        .collect();
    let environment = std::fs::read_to_string(format!("/proc/{pe}/environ")).unwrap();
    let invitation =
        environment.split('\0').find_map(|entry| entry.strip_prefix("SYMHEAP_MEMBER=")).unwrap();
    let stranger = finish(
        Command::new(&copy).arg("count").env("SYMHEAP_MEMBER", invitation).uid(NOBODY).gid(NOBODY),
    );

    kill(job.id().cast_signed(), libc::SIGTERM);
    job.wait().unwrap();
    std::fs::remove_file(copy).unwrap();
    assert_eq!(modes, [0o600; 3]);
    assert!(reads.iter().all(|read| read.err.contains("Permission denied")), "{reads:#?}");
    assert_eq!(stranger.succeeded().out, "PE 0 of 1\n");
}
