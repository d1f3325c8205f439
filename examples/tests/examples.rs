//! Runs the examples, which `cargo test` builds unless it is told to build only some targets.

use std::process::{Command, Output};

fn run(example: &str, pes: usize, arguments: &[&str]) -> Output {
    let program =
        std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples").join(example);
    assert!(program.exists(), "build the examples first: cargo test -p symheap-examples");
    let mut command = Command::new("timeout");
    command
        .arg("300")
        .arg(program)
        .args(arguments)
        .env("SYMHEAP_PES", pes.to_string())
        .output()
        .unwrap()
}

/// Each example checks its own result, and prints `phrase` once on each PE, or once in all.
fn passes(example: &str, arguments: &[&str], phrase: &str, on_each_pe: bool) {
    for pes in [1, 2, 3, 4, 7] {
        let output = run(example, pes, arguments);
        assert!(
            output.status.success(),
            "on {pes} PEs: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let lines = String::from_utf8_lossy(&output.stdout).matches(phrase).count();
        assert_eq!(lines, if on_each_pe { pes } else { 1 });
    }
}

#[test]
fn circular_shift() {
    passes("circular_shift", &[], "from the memory of PE", true);
}

#[test]
fn many_contexts() {
    passes("many_contexts", &[], "counted 32 increments", true);
}

#[test]
fn broadcast() {
    passes("broadcast", &[], "received 10 broadcasts", true);
}

#[test]
fn compare_swap() {
    passes("compare_swap", &[], "12 types in 4 forms", true);
}

#[test]
fn strided_put() {
    passes("strided_put", &[], "1024 x 1024 doubles", true);
}

#[test]
fn stencil() {
    passes("stencil", &["37", "50"], "equal a serial run", false);
    passes("stencil", &["3", "9"], "equal a serial run", false);
}

#[test]
fn gups() {
    passes("gups", &["100", "5000"], "none was lost", false);
}

#[test]
fn bucket_sort() {
    passes("bucket_sort", &["5000"], "all are there", false);
    passes("bucket_sort", &["1"], "all are there", false);
}

#[test]
fn a_bad_size_gets_the_usage() {
    let output = run("stencil", 2, &["ten"]);
    assert_eq!(output.status.code(), Some(2));
    let expected =
        "side is \"ten\", but it must be from 1 to 4294967295\narguments: [side=512] [steps=200]\n";
    assert_eq!(String::from_utf8_lossy(&output.stderr), expected);
}
