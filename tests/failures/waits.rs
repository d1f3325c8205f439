//! Waits that can never end, and waits that merely last.

use symheap_tests::Launcher;

use crate::{everywhere, finish, scenario};

const HERE: &str = " at tests/programs/scenario.rs:";

#[test]
fn a_pe_leaves_a_collective_waiting() {
    let cases: [(&str, &[&str]); 5] = [
        ("barrier/exit", &["PE 1 has exited, while PE ", " waits for it in barrier_all", HERE]),
        ("barrier/finish", &["collectives do not match", "PE 1 called finish", HERE]),
        (
            "team/exit",
            &["PE 1 has exited", "sum_reduce_value on 1 of u8 in team 0.1 (PEs 0, 1, 2)", HERE],
        ),
        ("team/finish", &["PE 1 has finished", "sum_reduce_value"]),
        ("team/drop", &["PE 1 has dropped its team", "sum_reduce_value"]),
    ];
    for (name, parts) in cases {
        everywhere(3, name).for_each(|ended| ended.failed_with(parts));
    }
}

#[test]
fn a_pe_leaves_with_a_lock() {
    for (name, how) in [("lock/exit", "PE 1 has exited"), ("lock/finish", "PE 1 has finished")] {
        everywhere(3, name).for_each(|ended| {
            ended.failed_with(&[how, " with the lock held", "waits for it in lock", HERE])
        });
    }
}

#[test]
fn no_pe_is_left_to_set_a_flag() {
    for (name, how) in [("flag/exit", "PE 1 has exited"), ("flag/finish", "PE 1 has finished")] {
        for ended in everywhere(3, name) {
            ended.failed_with(&[
                how,
                "no PE is left",
                "PE 0: waiting in wait_until",
                HERE,
                "for a value >= 5, but sees 0",
            ]);
        }
    }
}

#[test]
fn a_flag_that_a_pe_or_a_thread_can_still_set_is_no_failure() {
    for name in ["late-flag/pe", "late-flag/thread"] {
        everywhere(3, name).for_each(|ended| assert_eq!(ended.succeeded().err, ""));
    }
}

#[test]
fn collectives_that_do_not_match() {
    let cases = [
        ("call", "barrier_all", "sum_reduce_value on 1 of u32"),
        (
            "root",
            "broadcast_value on 1 of u8 with root 0",
            "broadcast_value on 1 of u8 with root 1",
        ),
        ("run", "broadcast_value on 1 of u8 with root 0", "broadcast_value on 1 of u8 with root 1"),
        ("count", "sum_reduce_in_place on 2 of u64", "sum_reduce_in_place on 1000 of u64"),
        (
            "type",
            "broadcast_value on 1 of i64 with root 0",
            "broadcast_value on 1 of f64 with root 0",
        ),
        ("operator", "min_reduce_value on 1 of i32", "max_reduce_value on 1 of i32"),
        ("access", "access of allocation 0x", "access of allocation 0x"),
    ];
    for (name, usual, odd) in cases {
        let parts =
            ["collectives do not match: PE 0 called ", usual, HERE, "but PE 1 called ", odd, HERE];
        everywhere(2, &format!("mismatch/{name}")).for_each(|ended| ended.failed_with(&parts));
        // So many PEs meet through a leader.
        finish(&mut scenario(Launcher::Local, 10, &format!("mismatch/{name}"))).failed_with(&parts);
    }
}

#[test]
fn a_stall_is_reported_once_and_the_job_goes_on() {
    for &launcher in Launcher::ALL {
        let ended = finish(scenario(launcher, 4, "stall").env("SYMHEAP_STALL_SECONDS", "0.5"));
        let said = ended.succeeded().err;
        let lines: Vec<_> = said.lines().collect();
        assert!(
            matches!(lines[..], [head, zero, one, others, processes]
                if head.contains("has waited for 500ms. The job goes on")
                    && zero.starts_with("  PE 0: waiting in wait_until at ")
                    && zero.ends_with("for a value == 7, but sees 3")
                    && one.starts_with("  PE 1: outside the library")
                    && others.starts_with("  PEs 2 to 3: waiting in barrier_all at ")
 && processes.starts_with("  For a debugger: PE 0 is process ")),
            "{lines:#?}"
        );
    }
    let ended = finish(scenario(Launcher::Local, 4, "stall").env("SYMHEAP_STALL_SECONDS", "0"));
    assert_eq!(ended.succeeded().err, "");
}
