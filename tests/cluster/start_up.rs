//! Jobs that start and end beside the program's own use of MPI, and those that are refused.

use symheap::mpi::rsmpi::environment::Universe;
use symheap::mpi::rsmpi::topology::Color;
use symheap::mpi::rsmpi::traits::Communicator;
use symheap::mpi::rsmpi::{self, Threading};
use symheap::{Builder, ErrorKind, World};
use symheap_core::init::Options;

use crate::{Case, CaseResult, case};

pub(crate) const CASES: &[Case] = &[
    case!(Process(jobs_overlap_and_start_again) on ["2+2"]),
    case!(Process(all_may_exit_without_finishing) on ["2+2"]),
    case!(Process(all_may_finalize_mpi_without_finishing) on ["2+2"]),
    case!(Process(unequal_pes_are_refused) on ["1+1"]),
    case!(Process(only_mpis_link_needs_a_thread_level) on ["1+1"], environment: &[("SYMHEAP_NETWORK", "")]),
];

fn start_mpi(threading: Threading) -> Universe {
    rsmpi::initialize_with_threading(threading).unwrap().0
}

fn pass_round(world: &World) -> CaseResult {
    let (me, n) = (world.my_pe(), world.n_pes());
    let word = world.alloc_from(&[me])?;
    assert_eq!(world.g(word.at(0), (me + 1) % n), (me + 1) % n);
    Ok(())
}

fn jobs_overlap_and_start_again() -> CaseResult {
    let mpi = start_mpi(Threading::Multiple);
    let half = mpi.world().split_by_color(Color::with_value(mpi.world().rank() % 2)).unwrap();
    for _ in 0..3 {
        let worlds = [Builder::new().start()?, Builder::new().start_on(&half)?];
        assert_eq!(worlds.each_ref().map(|world| world.n_pes()), [4, 2]);
        worlds.iter().try_for_each(pass_round)?;
        worlds.into_iter().for_each(World::finish);
    }
    Ok(())
}

/// The last PE goes on reading from the others well after they have left.
fn use_those_who_have_left(world: &World) -> CaseResult {
    let word = world.alloc_from(&[world.my_pe()])?;
    if world.my_pe() == world.n_pes() - 1 {
        std::thread::sleep(std::time::Duration::from_millis(300));
        assert!((0..world.n_pes()).all(|pe| world.g(word.at(0), pe) == pe));
    }
    Ok(())
}

fn all_may_exit_without_finishing() -> CaseResult {
    use_those_who_have_left(&Builder::new().start()?)
}

fn all_may_finalize_mpi_without_finishing() -> CaseResult {
    let mpi = start_mpi(Threading::Multiple);
    let world = Builder::new().start()?;
    let block = world.alloc_uneven::<u8>(1)?;
    use_those_who_have_left(&world)?;
    drop(mpi);
    drop(block);
    Ok(())
}

fn unequal_pes_are_refused() -> CaseResult {
    let mpi = start_mpi(Threading::Multiple);
    let rank = mpi.world().rank() as usize;
    let error = Builder::new().heap_size((1 + rank) << 20).start().unwrap_err();
    let message = "PEs 0 and 1 have different heap sizes: give all the same SYMHEAP_HEAP_SIZE";
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Mismatch, message));

    let options = Options { spec: rank as u64, ..Options::default() };
    let error = symheap_core::init::start(&options).err().unwrap();
    assert_eq!(
        error.to_string(),
        "PEs 0 and 1 have different builds of symheap, or different specs"
    );
    Ok(symheap::run(pass_round)?)
}

fn only_mpis_link_needs_a_thread_level() -> CaseResult {
    let _mpi = start_mpi(Threading::Funneled);
    Ok(symheap::run(pass_round)?)
}
