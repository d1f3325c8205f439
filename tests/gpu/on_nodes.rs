//! Runs tests of `hardware` on simulated nodes, over the link that the environment asks for.

use symheap_tests::{Ended, finish, on_nodes};

fn run(layout: &str, test: &str) -> Ended {
    let mut job = on_nodes(layout, std::env::current_exe().unwrap());
    finish(job.args(["--ignored", "--nocapture", "--exact", &format!("hardware::{test}")]))
}

macro_rules! passes {
    ($($module:ident::$test:ident on $layouts:expr;)*) => {$(
        #[test]
        #[ignore = "needs a GPU"]
        fn $test() {
            for layout in $layouts {
                let ended = run(layout, concat!(stringify!($module), "::", stringify!($test))).succeeded();
                assert!(ended.out.contains("1 passed"), "{ended:#?}");
            }
        }
    )*};
}

macro_rules! fails {
    ($($test:ident says $words:expr;)*) => {$(
        #[test]
        #[ignore = "needs a GPU"]
        fn $test() {
            let ended = run("1+1", concat!("failures::", stringify!($test)));
            let has_words = $words.iter().all(|words| ended.err.contains(words));
            assert!(ended.status.is_some_and(|status| status != 0) && has_words, "{ended:#?}");
        }
    )*};
}

const TWO: [&str; 1] = ["1+1"];
const MIXED: [&str; 2] = ["1+1", "--round-robin 2+2"];

passes! {
    nodes::a_full_queue_holds_up_a_full_grid_and_drops_nothing on TWO;
    nodes::payloads_of_every_length_go_round_the_queue on TWO;
    nodes::full_grids_and_hosts_draw_each_ticket_once on MIXED;
    nodes::data_reaches_a_full_grid_before_its_signal on TWO;
    nodes::any_memory_of_a_kernel_can_be_the_local_side on MIXED;
    nodes::a_kernels_stores_are_complete_when_its_stream_goes_on on TWO;
    nodes::the_collectives_of_host_stream_and_kernel_overlap on ["1+2"];
    nodes::graphs_that_are_dropped_leave_room_for_more on TWO;
    atomics::a_kernel_loses_none_of_the_hosts_adds_or_sets on TWO;
    collectives::a_minimum_or_maximum_with_nan_is_nan on ["1+2"];
    collectives::the_gpu_moves_the_same_data_as_the_host_wherever_each_buffer_lies on ["3", "1+2"];
    graphs::every_replay_waits_for_a_late_pe on ["1+2"];
    kernels::groups_copy_any_length_at_any_alignment on TWO;
    kernels::thousands_of_threads_lose_no_update on TWO;
    kernels::a_signal_never_overtakes_its_data on MIXED;
    streams::nothing_holds_up_the_host on MIXED;
    streams::barriers_keep_their_order_across_streams_and_short_lived_teams on TWO;
}

fails! {
    a_bad_pe_in_a_kernel says ["PE 0: a kernel's p to PE 7, but the job has 2 PEs"];
    an_address_past_the_heap_in_a_kernel says ["PE 0: a kernel's p on address 0x", "which is not symmetric"];
    a_sum_against_a_maximum_on_streams says ["PE 0 called sum_reduce on 4 of i32 on a stream at ", "PE 1 called max_reduce on 4"];
    a_sum_against_a_maximum_in_kernels says ["PE 0 called sum_reduce on 1 of signed integers in a kernel, but PE 1 called max_reduce"];
    a_dead_pe_ends_those_whose_kernels_wait_for_it says ["rank 1"];
}
