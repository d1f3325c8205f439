//! Times symheap between two nodes beside plain MPI and, with `SYMHEAP_NETWORK=ofi`, bare libfabric. It
//! needs one PE on each.
//!
//! Each figure is the median of rounds in which the two sides of a line take turns. Arguments pick the
//! lines whose names contain them.

mod bare;
mod progress;

use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::time::{Duration, Instant};

use symheap::mpi::rsmpi::collective::SystemOperation;
use symheap::mpi::rsmpi::datatype::{MutView, UserDatatype, View};
use symheap::mpi::rsmpi::point_to_point::send_receive_into;
use symheap::mpi::rsmpi::topology::SimpleCommunicator;
use symheap::mpi::rsmpi::traits::{
    Communicator, CommunicatorCollectives, Destination, Equivalence, Source,
};
use symheap::{Cmp, Signal, Sym, World};
use symheap_tests::median;

const ROUNDS: usize = 21;
const TABLE: usize = 1 << 21;

/// What PE 1 does while PE 0 works on its memory.
#[derive(Clone, Copy, PartialEq)]
enum NetworkTarget {
    Waits,
    Sleeps,
    Computes,
}

struct NetworkBench<'a> {
    world: &'a World,
    mpi: SimpleCommunicator,
    table: Sym<u64>,
    /// Counts the rounds that PE 0 has ended.
    ended: Sym<u64>,
    filters: Vec<String>,
    /// An indented line goes with the one before it.
    is_line_picked: Cell<bool>,
}

fn main() -> symheap::Result<()> {
    symheap::run(|world| {
        if (world.n_pes(), world.node().n_pes()) != (2, 1) {
            Err("this benchmark needs two nodes with one PE each: see docs/clusters.md")?;
        }
        let filters = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
        let (mpi, table, ended) =
            (SimpleCommunicator::world(), world.alloc(TABLE)?, world.alloc(1)?);
        let bench =
            NetworkBench { world, mpi, table, ended, filters, is_line_picked: false.into() };
        let is_ofi = std::env::var("SYMHEAP_NETWORK").is_ok_and(|link| link == "ofi");
        let bare = is_ofi.then(|| bare::BareEndpoint::open_both(world));
        bench.print(format_args!(
            "{:50}{:>12}{:>12}{:>10}",
            "us each, for this / beside that", "that", "this", "ratio"
        ));
        bench.transfers(bare.as_ref());
        bench.after_silence(bare.as_ref());
        bench.polling();
        bench.latencies();
        bench.threads();
        bench.bandwidths();
        bench.rows();
        bench.rates();
        bench.collectives();
        bench.idle_cost();
        Ok(())
    })
}

impl NetworkBench<'_> {
    fn latencies(&self) {
        let (world, word) = (self.world, self.table.at(0));
        let round_trips = (500, &mut |count| (0..count).for_each(|_| self.round_trip()));
        let operations: [(&str, NetworkTarget, &dyn Fn()); 4] = [
            ("get", NetworkTarget::Waits, &|| _ = world.g(word, 1)),
            ("fetch-add", NetworkTarget::Waits, &|| _ = world.atomic_fetch_inc(word, 1)),
            ("get, target sleeps", NetworkTarget::Sleeps, &|| _ = world.g(word, 1)),
            ("put and quiet", NetworkTarget::Waits, &|| {
                world.p(word, 1, 1);
                world.quiet();
            }),
        ];
        for (name, target, operation) in operations {
            let ours = &mut |count| self.on_pe_0(target, || (0..count).for_each(|_| operation()));
            self.compare(&format!("8 B {name} / round trip"), (500, round_trips.1), (500, ours));
        }

        let (flag, other, mut turn) = (self.table.at(1), 1 - world.my_pe(), 0);
        let ours = &mut |count| {
            for _ in 0..count {
                turn += 1;
                world.wait_until(flag, Cmp::Ge, turn - other as u64);
                world.put_signal(word, &[turn], flag, Signal::Set(turn), other);
            }
        };
        self.compare("8 B put-signal both ways / round trip", (500, round_trips.1), (500, ours));
    }

    fn threads(&self) {
        let (world, word) = (self.world, self.table.at(0));
        let gets = |threads: usize, count: usize| {
            let share = move || (0..count / threads).for_each(|_| _ = world.g(word, 1));
            let spawn_all =
                || std::thread::scope(|all| (0..threads).for_each(|_| _ = all.spawn(share)));
            self.on_pe_0(NetworkTarget::Waits, spawn_all);
        };
        self.compare(
            "8 B gets on 8 threads / on one",
            (8000, &mut |count| gets(1, count)),
            (8000, &mut |count| gets(8, count)),
        );
    }

    /// 1 MiB in rows of 64 bytes, each followed by a gap as long, on both sides.
    fn rows(&self) {
        const ROWS: usize = 1 << 14;
        let (mut theirs, ours) = (vec![1_u64; 16 * ROWS], vec![1_u64; 16 * ROWS]);
        let put = || self.world.ibput(&self.table, &ours, 16, 16, 8, ROWS, 1);
        let puts =
            &mut |count| self.on_pe_0(NetworkTarget::Waits, || (0..count).for_each(|_| put()));
        let sends = &mut |count| self.stream(&mut theirs[..8 * ROWS], count);
        self.compare("1 MiB put in rows / send", (48, sends), (48, puts));
        let layout = UserDatatype::vector(ROWS as _, 8, 16, &u64::equivalent_datatype());
        let other = self.mpi.process_at_rank(1 - self.mpi.rank());
        // SAFETY: the rows lie within the buffer.
        let mut send = || unsafe {
            match self.mpi.rank() {
                0 => other.send(&View::with_count_and_datatype(&theirs[..], 1, &layout)),
                _ => {
                    _ = other.receive_into(&mut MutView::with_count_and_datatype(
                        &mut theirs[..],
                        1,
                        &layout,
                    ))
                }
            }
        };
        let sends = &mut |count| ((0..count).for_each(|_| send()), self.round_trip()).0;
        self.compare("1 MiB put in rows / send of a vector type", (48, sends), (48, puts));
    }

    fn bandwidths(&self) {
        let world = self.world;
        let shapes = [
            ("16 KiB put", 16 << 10, NetworkTarget::Waits),
            ("1 MiB put", 1 << 20, NetworkTarget::Waits),
            ("1 MiB put, target sleeps", 1 << 20, NetworkTarget::Sleeps),
            ("1 MiB get", 1 << 20, NetworkTarget::Waits),
            ("16 MiB put", 16 << 20, NetworkTarget::Waits),
        ];
        for (name, bytes, target) in shapes {
            let (len, count) = (bytes / 8, (48 << 20) / bytes);
            // Both sides use it, since a copy's speed depends on where in a page its data lies.
            let buffer = RefCell::new(vec![1_u64; len]);
            let transfer = || match name.contains("get") {
                true => world.get(&mut buffer.borrow_mut()[..], self.table.slice(..len), 1),
                false => world.put(self.table.slice(..len), &buffer.borrow()[..], 1),
            };
            self.compare(
                &format!("{name} / send"),
                (count, &mut |count| self.stream(&mut buffer.borrow_mut(), count)),
                (count, &mut |count| self.on_pe_0(target, || (0..count).for_each(|_| transfer()))),
            );
        }
    }

    fn rates(&self) {
        let mut random = 1_u64;
        let mut update = || {
            random = random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            self.world.atomic_xor(self.table.at(2 + (random >> 44) as usize), random, 1);
        };
        self.compare(
            "random update / send",
            (3000, &mut |count| self.stream(&mut [0; 2], count)),
            (300_000, &mut |count| {
                self.on_pe_0(NetworkTarget::Waits, || (0..count).for_each(|_| update()))
            }),
        );
    }

    fn collectives(&self) {
        self.compare(
            "barrier / MPI_Barrier",
            (500, &mut |count| (0..count).for_each(|_| self.mpi.barrier())),
            (500, &mut |count| (0..count).for_each(|_| self.world.barrier_all())),
        );
        let other = self.mpi.process_at_rank(1 - self.mpi.rank());
        let exchange = || _ = send_receive_into(&1.0, &other, &mut 0.0, &other);
        let sum = || self.mpi.all_reduce_into(&1.0, &mut 0.0, SystemOperation::sum());
        self.compare(
            "8 B MPI_Allreduce / MPI_Sendrecv",
            (500, &mut |count| (0..count).for_each(|_| exchange())),
            (500, &mut |count| (0..count).for_each(|_| sum())),
        );
        for (name, len, count) in [("8 B", 1, 500), ("64 KiB", 8 << 10, 200), ("8 MiB", 1 << 20, 4)]
        {
            let (source, mut theirs, mut ours) = (vec![1.0; len], vec![0.0; len], vec![0.0; len]);
            let mut all_reduce =
                || self.mpi.all_reduce_into(&source[..], &mut theirs[..], SystemOperation::sum());
            let mut reduce = || self.world.sum_reduce::<f64>(&mut ours, &source);
            self.compare(
                &format!("{name} sum / MPI_Allreduce"),
                (count, &mut |count| (0..count).for_each(|_| all_reduce())),
                (count, &mut |count| (0..count).for_each(|_| reduce())),
            );
        }
    }

    fn round_trip(&self) {
        let (other, mut word) = (self.mpi.process_at_rank(1 - self.mpi.rank()), 0_u64);
        if self.mpi.rank() == 0 {
            other.send(&word);
            other.receive_into(&mut word);
        } else {
            other.receive_into(&mut word);
            other.send(&word);
        }
    }

    /// Sends `buffer` to PE 1 `count` times, and learns that the last has arrived.
    fn stream(&self, buffer: &mut [u64], count: usize) {
        let other = self.mpi.process_at_rank(1 - self.mpi.rank());
        for _ in 0..count {
            if self.mpi.rank() == 0 { other.send(buffer) } else { _ = other.receive_into(buffer) }
        }
        self.round_trip();
    }

    /// Runs `work` on PE 0 and completes it, while PE 1 behaves as `target` says.
    fn on_pe_0(&self, target: NetworkTarget, work: impl FnOnce()) {
        let (world, ended) = (self.world, self.ended.at(0));
        if world.my_pe() == 0 {
            work();
            world.signal_set(ended, 1, 1);
            return world.quiet();
        }
        while ended.read() == 0 {
            match target {
                NetworkTarget::Waits => _ = world.wait_until(ended, Cmp::Eq, 1),
                NetworkTarget::Sleeps => std::thread::sleep(Duration::from_millis(10)),
                NetworkTarget::Computes => _ = black_box((0..black_box(100_u64)).sum::<u64>()),
            }
        }
        ended.write(0);
    }

    fn compare(&self, name: &str, mut theirs: Repeated, mut ours: Repeated) {
        if !name.starts_with(' ') {
            self.is_line_picked.set(self.is_picked(name));
        }
        if !self.is_line_picked.get() {
            return;
        }
        let time_each = |(count, run): &mut Repeated| {
            self.world.barrier_all();
            time(|| run(*count)) / *count as f64
        };
        self.print_row(
            name,
            (0..ROUNDS).map(|_| [time_each(&mut theirs), time_each(&mut ours)]).collect(),
        );
    }

    fn print_row(&self, name: &str, rounds: Vec<[f64; 2]>) {
        let of = |figure: fn(&[f64; 2]) -> f64| median(rounds.iter().map(figure).collect());
        let (theirs, ours, ratio) = (of(|it| it[0]), of(|it| it[1]), of(|it| it[1] / it[0]));
        self.print(format_args!("{name:50}{theirs:12.3}{ours:12.3}{ratio:10.3}"));
    }

    fn is_picked(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    fn print(&self, line: std::fmt::Arguments) {
        if self.world.my_pe() == 0 {
            println!("{line}");
        }
    }
}

/// How often to do something in a round, and what does it that often.
type Repeated<'a> = (usize, &'a mut dyn FnMut(usize));

/// In microseconds.
fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e6
}
