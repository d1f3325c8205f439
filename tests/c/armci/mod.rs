//! ARMCI: the programs beside this file, built as the manual says and run under `mpirun`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use symheap_tests::Launcher;

use crate::installation::{self, PREFIX, STRICT, job, limited, oshrun, run, scratch, source};

static REFUSALS: LazyLock<PathBuf> = LazyLock::new(|| build("refusals", "refusals", &[]));

fn mpicc() -> Command {
    let mut command = limited(std::env::var_os("MPICC").unwrap_or("mpicc".into()));
    command.args(STRICT).arg("-I").arg(PREFIX.join("include"));
    command
}

/// Builds `program`.c as `name`, with `flags` before the library.
fn build(program: &str, name: &str, flags: &[&str]) -> PathBuf {
    let (mut command, lib, output) =
        (mpicc(), PREFIX.join("lib"), scratch(&format!("armci_{name}")));
    command.args(["-std=c99", "-pthread"]).arg(source("armci").join(program).with_extension("c"));
    command.arg("-L").arg(&lib).args(flags).args(["-larmci", "-Wl,-Bdynamic", "-lm"]);
    command.args(cfg!(feature = "hip").then_some("-lamdhip64"));
    command.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(lib).arg("-o").arg(&output);
    run(&mut command).succeeded();
    output
}

/// A job on this node, or on the simulated ones of a `layout` such as `2+1`.
fn on_nodes(layout: &str, program: &Path) -> Command {
    let simulated = |_| installation::on_nodes(layout, program);
    let mut command = layout.parse().map_or_else(simulated, |pes| job(Launcher::Mpi, pes, program));
    // Without the kernel's help a long message needs its sender, which `lifecycle.c` relies on.
    command.env("OMPI_MCA_btl_vader_single_copy_mechanism", "none").env("SYMHEAP_HEAP_SIZE", "4G");
    command
}

macro_rules! programs {
    ($($name:ident: $layouts:expr,)*) => {$(
        #[test]
        fn $name() {
            let program = build(stringify!($name), stringify!($name), &[]);
            for layout in $layouts {
                run(&mut on_nodes(layout, &program)).succeeded();
            }
        }
    )*};
}

const LAYOUTS: [&str; 3] = ["1", "3", "--round-robin 2+2"];

programs! {
    lifecycle: LAYOUTS,
    memory: LAYOUTS,
    transfers: LAYOUTS,
    contention: LAYOUTS,
    groups: LAYOUTS,
    messages: LAYOUTS,
    addresses: ["3", "2+1"],
    overlap: ["1+1"],
    profiler: ["2"],
}

#[test]
fn the_manuals_program_does_what_it_says() {
    let page = include_str!("../../../docs/armci.md");
    let text = page.split_once("```c\n").unwrap().1.split_once("```").unwrap().0;
    let file = scratch("armci_manual.c");
    fs::write(&file, text).unwrap();
    let program = build(file.to_str().unwrap(), "manual", &[]);
    assert_eq!(run(&mut on_nodes("4", &program)).succeeded().out, "4 8 12\n");
}

#[test]
#[ignore = "needs Valgrind"]
fn growth() {
    let kinds = ["allocations", "buffers", "groups", "mutexes", "mutex_sets", "handles"];
    crate::growth::check(&build("growth", "growth", &[]), &kinds);
}

#[test]
fn a_profiler_may_link_statically() {
    let program = build("profiler", "static", &["-Wl,-Bstatic"]);
    assert!(!run(limited("ldd").arg(&program)).succeeded().out.contains("libsymheap"));
    run(&mut on_nodes("2", &program)).succeeded();
}

#[test]
fn armci_starts_mpi_but_needs_its_launcher() {
    let program = build("without_mpi_init", "without_mpi_init", &[]);
    run(&mut on_nodes("2", &program)).succeeded();
    run(&mut on_nodes("1", &program)).succeeded();
    run(&mut oshrun(2, &program)).said(
        1,
        "symheap: PE *: ARMCI_Init needs MPI: run this program with mpirun, not with oshrun",
    );
}

#[test]
fn a_program_may_use_openshmem_too() {
    let program = build("with_openshmem", "with_openshmem", &[]);
    run(&mut on_nodes("2+1", &program)).succeeded();
    refused(
        on_nodes("2", &program).arg("other_ranks"),
        1,
        "PE 0: ARMCI_Init_mpi_comm as rank 0 of 1, but OpenSHMEM has started a job of 2 PEs*",
    );
}

#[test]
fn the_headers_are_clean_cpp_and_each_stands_alone() {
    for header in ["armci.h", "armcix.h", "message.h"] {
        let mut check = mpicc();
        check.args(["-fsyntax-only", "-DOMPI_SKIP_MPICXX", "-x", "c++", "-include", header]);
        run(check.arg(source("armci/without_mpi_init.c"))).succeeded();
    }
}

#[test]
fn headers_exported_symbols_and_these_tests_agree() {
    let names = |text: &str, end: char| -> BTreeSet<String> {
        let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
        let last_words = text.split(end).filter_map(|text| text.trim_end().rsplit(is_gap).next());
        last_words.filter(|name| name.to_lowercase().contains("armci")).map(String::from).collect()
    };
    let symbols = |flags: &[&str], file: &Path| {
        names(&run(limited("nm").args(flags).arg(file)).succeeded().out, '\n')
    };
    let header = run(mpicc().args(["-E", "-P"]).arg(PREFIX.join("include/armcix.h"))).succeeded();
    let declared = names(&header.out, '(');
    assert_eq!(declared, symbols(&["-D", "--defined-only"], &PREFIX.join("lib/libarmci.so")));

    let mut called = BTreeSet::new();
    for file in fs::read_dir(source("armci")).unwrap().map(|file| file.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "c") {
            let object = scratch("armci_calls.o");
            run(mpicc().args(["-c", "-w", "-o"]).arg(&object).arg(file)).succeeded();
            called.extend(symbols(&["--undefined-only"], &object));
        }
    }
    let (second_names, calls): (Vec<_>, Vec<_>) =
        declared.iter().partition(|name| name.starts_with(['P', 'p']));
    assert_eq!(Vec::from_iter(second_names.iter().map(|name| &name[1..])), calls);
    assert_eq!(Vec::from_iter(calls.into_iter().filter(|&call| !called.contains(call))), [""; 0]);
}

/// Checks the job's status, and the first line of symheap's own among the launcher's.
#[track_caller]
fn refused(job: &mut Command, status: i32, pattern: &str) {
    let mut ran = run(job);
    if let Some(line) = ran.err.lines().find_map(|line| line.strip_prefix("symheap: ")) {
        ran.err = format!("{line}\n");
    }
    ran.said(status, pattern);
}

macro_rules! refusals {
    ($($name:ident: $status:literal, $message:literal,)*) => {$(
        #[test]
        fn $name() {
            super::refused(super::on_nodes("2", &super::REFUSALS).arg(stringify!($name)), $status, $message);
        }
    )*};
}

mod refusal {
    refusals! {
        before_init: 1, "PE *: ARMCI_Barrier before ARMCI_Init",
        after_finalize: 1, "PE *: ARMCI_AllFence after ARMCI_Finalize",
        rank_before_mpi: 1, "PE *: armci_msg_me before ARMCI_Init",
        communicator_before_mpi: 1, "PE *: ARMCI_Init_mpi_comm with a communicator, but MPI is not running",
        null_communicator: 1, "PE *: ARMCI_Init_thread_comm with MPI_COMM_NULL or an intercommunicator",
        error_before_init: 1, "PE *: ARMCI_Error with code 3: no input",
        error: 42, "PE 0: ARMCI_Error with code 42: 100% wrong",
        abort: 1, "PE 0: armci_msg_abort with code 256",

        full: 1, "PE *: ARMCI_Malloc: the arena is full: *raise SYMHEAP_HEAP_SIZE",
        double_free: 1, "PE 0: ARMCI_Free of address 0x*, where no allocation of this PE begins: has it been freed already?",
        different_frees: 1, "PE *: ARMCI_Free of address 0x*, but another PE frees another allocation",
        free_with_another_group: 1, "PE 0: ARMCI_Free of address 0x*, which another group has allocated",
        use_after_free: 1, "PE 0: ARMCI_GetValueInt on address 0x*, which lies in no allocation of PE 1",
        negative_local_size: 1, "PE *: ARMCI_Malloc_local with a negative size: -5",
        huge_local_size: 1, "PE *: ARMCI_Malloc_local of 1152921504606846976 bytes, but the system has no such memory to give",
        local_double_free: 1, "PE *: ARMCI_Free_local of address 0x*, where no buffer of ARMCI_Malloc_local begins*",

        rank: 1, "PE 0: ARMCI_Put to PE 2, but the job has 2 PEs",
        negative_rank: 1, "PE 0: ARMCI_Get from PE -1, but the job has 2 PEs",
        fence_rank: 1, "PE 0: ARMCI_Fence for PE 7, but the job has 2 PEs",
        address: 1, "PE 0: ARMCI_Get on address 0x1000, which lies in no allocation of PE 1",
        address_of_another_rank: 1, "PE 0: ARMCI_Put on address 0x*, which lies in no allocation of PE 0",
        past_the_end: 1, "PE 0: ARMCI_Put on bytes 90..101 of the allocation at 0x*, which has 100 bytes on PE 1",
        strided_past_the_end: 1, "PE 0: ARMCI_GetS on bytes 0..108 of the allocation at 0x*, which has 100 bytes on PE 1",
        vector_past_the_end: 1, "PE 0: ARMCI_PutV on bytes 96..104 of the allocation at 0x*, which has 100 bytes on PE 1",
        negative_size: 1, "PE 0: ARMCI_Put with a negative size: -8",
        negative_stride: 1, "PE 0: ARMCI_PutS with a negative stride: -8",
        levels: 1, "PE 0: ARMCI_PutS is impossible: it has more than 16 strided dimensions",
        overflow: 1, "PE 0: ARMCI_PutS is impossible: its counts and strides reach past the address space",
        null_buffer: 1, "PE 0: ARMCI_Put with a null pointer for its buffer",
        datatype: 1, "PE 0: ARMCI_Acc with 6, which is no value of enum ARMCI_Acc_e",
        part_of_an_element: 1, "PE 0: ARMCI_Acc on 12 bytes, which is no multiple of its type's 8",
        misaligned: 1, "PE 0: ARMCI_Rmw on a misaligned word: its 8 bytes begin 4 past a multiple of 8",
        atomic: 1, "PE 0: ARMCI_Rmw with 4, which is no value of enum ARMCI_Rmw_e",

        mutex: 1, "PE 0: ARMCI_Lock of mutex 3 on PE 1, which has 3",
        unlock: 1, "PE 0: ARMCI_Unlock of a lock that this PE does not hold",
        mutexes_twice: 1, "PE 0: ARMCI_Create_mutexes for a second time, with no ARMCI_Destroy_mutexes between",
        no_mutexes: 1, "PE 0: ARMCIX_Lock_hdl on mutexes that have been destroyed, or were never created",

        group_rank: 1, "PE 0: ARMCI_Group_create with PE 5, but the job has 2 PEs",
        group_rank_twice: 1, "PE 0: ARMCI_Group_create on PEs [0, 0], which must include this one and none twice",
        world_group: 1, "PE 0: ARMCI_Group_free of the world group",
        outside_the_group: 1, "PE 0: armci_msg_group_barrier on a group that this PE is not a member of",
        freed_group: 1, "PE 0: ARMCI_Group_free on a group that has been freed, or was never made",

        operator: 1, "PE 0: armci_msg_lgop with operator \"sum\", which is none of + * max min absmax absmin && || & |",
        bits_of_a_float: 1, "PE 0: armci_msg_dgop with operator \"&\", which is not for double",
        different_collectives: 1, "collectives do not match: *armci_msg_igop*",
        short_record: 1, "PE 0: armci_msg_sel on 4 bytes, which is less than one long",
        root: 1, "PE 0: armci_msg_bcast from PE 2, which is not among those that take part",
        addresses: 1, "PE 0: armci_exchange_address of 1 addresses among 2 PEs",
        long_message: 1, "PE 0: armci_msg_rcv has room for 2 bytes, but PE 1 has sent 4",
        node: 1, "PE 0: armci_domain_nprocs of node 9, but the last is 0",
        process: 1, "PE 0: armci_domain_glob_proc_id of process 9 of node 0, whose last is 1",
    }
}
