//! Looks for cliffs: every operation that moves data, over size, alignment, kind of buffer and team shape.
//!
//! It runs wherever it is started: on one node, on simulated ones, or with `SYMHEAP_HEAP` on a GPU's heap. Each cell
//! takes turns with a contiguous put and quiet of as many bytes between symmetric buffers, so the caches weigh on both
//! alike. A cell's *factor* is its time over that put's. An argument selects the operations that contain it.

use std::time::Instant;

use symheap::{Builder, Signal, Strided, Sym, Team, World};
use symheap_tests::median;

/// In elements of 4 bytes.
const LENS: [usize; 10] = [4, 16, 128, 512, 2048, 8192, 32_768, 131_072, 524_288, 2_097_152];
const ROUNDS: usize = 7;
const BATCH_SECONDS: f64 = 0.001;
const WORST: usize = 12;

/// Each of the others differs from the first in one respect. Data that is moved up lies 16 bytes further into its page
/// afterwards, as it does in a large block from `malloc`.
const VARIANTS: [&str; 5] = ["symmetric", "private", "misaligned", "moved up", "reversed team"];

const ONE_SIDED: [&str; 12] = [
    "put",
    "get",
    "put_signal",
    "iput",
    "iget",
    "put_strided",
    "get_strided",
    "scatter",
    "gather",
    "accumulate",
    "atomic_add",
    "atomic_fetch_add_nbi",
];
const COLLECTIVES: [&str; 9] = [
    "broadcast",
    "fcollect",
    "collect",
    "alltoall",
    "alltoalls",
    "alltoallv",
    "sum_reduce",
    "sum_reduce_scatter",
    "sum_inscan",
];

struct Sweep<'a> {
    world: &'a World,
    teams: [Team; 2],
    to: Sym<u32>,
    from: Sym<u32>,
    signal: Sym<u64>,
    private: [Vec<u32>; 2],
    indices: Vec<usize>,
}

impl Sweep<'_> {
    /// One call that moves `len` elements for each PE. Only member 0 makes a one-sided one.
    fn call(&mut self, name: &str, variant: &str, len: usize) {
        let team = &self.teams[usize::from(variant == "reversed team")];
        let (n, skip) = (team.n_pes(), usize::from(variant == "misaligned"));
        let (part, pe, [own, result]) = (len.div_ceil(n), n - 1, &mut self.private);
        let to = self.to.slice(if variant == "moved up" { 4 } else { 0 }..);
        let (from, all) = (self.from.slice(skip..), part * n);
        let (shape, indices) = ([len.div_ceil(16), len.min(16)], &self.indices[..len]);
        if ONE_SIDED.contains(&name) && team.my_pe() != 0 {
            return;
        }
        macro_rules! call {
            ($source:ident, $dest:ident) => {
                match name {
                    "put" => team.put(to.slice(..len), $source!(len), pe),
                    "get" => team.get($dest!(len), from.slice(..len), pe),
                    "put_signal" => team.put_signal(
                        to.slice(..len),
                        $source!(len),
                        self.signal.at(0),
                        Signal::Add(1),
                        pe,
                    ),
                    "iput" => team.iput(to, $source!(len), 2, 1, len, pe),
                    "iget" => team.iget($dest!(len), from, 1, 2, len, pe),
                    "put_strided" => team.put_strided(
                        to,
                        &[32, 1],
                        Strided::new($source!(len), &shape, &[16, 1]),
                        pe,
                    ),
                    "get_strided" => team.get_strided(
                        Strided::new($dest!(len), &shape, &[16, 1]),
                        from,
                        &[32, 1],
                        pe,
                    ),
                    "scatter" => team.scatter(to, indices, $source!(len), pe),
                    "gather" => team.gather($dest!(len), from, indices, pe),
                    "accumulate" => team.accumulate(to.slice(..len), $source!(len), 1, pe),
                    "atomic_add" => {
                        indices.iter().for_each(|&at| team.atomic_add(to.at(at), 1, pe))
                    }
                    "atomic_fetch_add_nbi" => team.scope(|scope| {
                        let olds = result.iter_mut().zip(indices);
                        olds.for_each(|(old, &at)| {
                            scope.atomic_fetch_add_nbi(old, to.at(at), 1, pe)
                        });
                    }),
                    "broadcast" => team.broadcast($dest!(len), $source!(len), 0),
                    "fcollect" => team.fcollect($dest!(all), $source!(part)),
                    "collect" => _ = team.collect($dest!(all), $source!(part)),
                    "alltoall" => team.alltoall($dest!(all), $source!(all)),
                    "alltoalls" => team.alltoalls($dest!(2 * all), $source!(2 * all), 2, 2, part),
                    "alltoallv" => _ = team.alltoallv($dest!(all), $source!(all), &vec![part; n]),
                    "sum_reduce" => team.sum_reduce($dest!(len), $source!(len)),
                    "sum_reduce_scatter" => team.sum_reduce_scatter($dest!(part), $source!(all)),
                    _ => team.sum_inscan($dest!(len), $source!(len)),
                }
            };
        }
        macro_rules! private_source {
            ($len:expr) => {
                &own[..$len]
            };
        }
        macro_rules! private_dest {
            ($len:expr) => {
                &mut result[..$len]
            };
        }
        macro_rules! symmetric_source {
            ($len:expr) => {
                from.slice(..$len)
            };
        }
        macro_rules! symmetric_dest {
            ($len:expr) => {
                to.slice(..$len)
            };
        }
        if variant == "private" {
            call!(private_source, private_dest)
        } else {
            call!(symmetric_source, symmetric_dest)
        }
        team.quiet();
    }

    /// The slowest PE's time for one of so many calls.
    fn batch(&mut self, name: &str, variant: &str, len: usize, calls: usize) -> f64 {
        self.world.barrier_all();
        let began = Instant::now();
        (0..calls).for_each(|_| self.call(name, variant, len));
        self.world.max_reduce_value(began.elapsed().as_secs_f64()) / calls as f64
    }

    /// The cell's seconds and its factor.
    fn cell(&mut self, name: &str, variant: &str, len: usize) -> [f64; 2] {
        let sides = [(name, variant), ("put", VARIANTS[0])].map(|(name, variant)| {
            let once = self.batch(name, variant, len, 1).min(self.batch(name, variant, len, 1));
            (name, variant, (BATCH_SECONDS / once) as usize + 1)
        });
        let rounds =
            Vec::from_iter((0..ROUNDS).map(|_| {
                sides.map(|(name, variant, calls)| self.batch(name, variant, len, calls))
            }));
        [
            median(rounds.iter().map(|[ours, _]| *ours).collect()),
            median(rounds.iter().map(|[ours, put]| ours / put).collect()),
        ]
    }
}

fn print_worst(title: &str, mut cells: Vec<(f64, String)>) {
    cells.sort_by(|a, b| b.0.total_cmp(&a.0));
    println!("\n{title}");
    cells.iter().take(WORST).for_each(|(ratio, cell)| println!("{ratio:7.2}  {cell}"));
}

fn main() -> symheap::Result<()> {
    let filter =
        std::env::args().skip(1).find(|argument| !argument.starts_with("--")).unwrap_or_default();
    Builder::new().pes(2).run(|world| {
        let n = world.n_pes();
        // In whole pages, so that both symmetric buffers begin at the same place in theirs.
        let room = (2 * (LENS[LENS.len() - 1] + n) + 4).next_multiple_of(1024);
        let mut sweep = Sweep {
            world,
            teams: [
                world.team(),
                world.split_strided(n - 1, -1, n)?.expect("every PE is a member"),
            ],
            to: world.alloc(room)?,
            from: world.alloc_from(&vec![1; room])?,
            signal: world.alloc(1)?,
            private: [vec![1; room], vec![1; room]],
            // Each stays within 4 KiB of its place in the list.
            indices: (0..room / 2).map(|at| at ^ ((at * 613) % 1024)).collect(),
        };
        let (mut table, mut jumps, mut variants) = (String::new(), Vec::new(), Vec::new());
        for name in ONE_SIDED.into_iter().chain(COLLECTIVES).filter(|name| name.contains(&filter)) {
            // So many single calls would take long, and show nothing new.
            let lens = &LENS[..if name.starts_with("atomic") { 6 } else { LENS.len() }];
            let rows = VARIANTS.map(|variant| {
                Vec::from_iter(lens.iter().map(|&len| sweep.cell(name, variant, len)))
            });
            for (variant, row) in VARIANTS.into_iter().zip(&rows) {
                let cells = row.iter().map(|[_, factor]| format!("{factor:7.1}"));
                table +=
                    &format!("{:36}{}\n", format!("{name}, {variant}"), String::from_iter(cells));
                for (at, (&len, &[seconds, factor])) in lens.iter().zip(row).enumerate() {
                    let cell =
                        format!("{name}, {variant}, {} bytes: {:.2} us", 4 * len, seconds * 1e6);
                    if let Some(before) = at.checked_sub(1) {
                        let growth = seconds / row[before][0] / (len / lens[before]) as f64;
                        jumps.push((growth.min(factor / row[before][1]), cell.clone()));
                    }
                    variants.push((factor / rows[0][at][1], cell));
                }
            }
        }
        if world.my_pe() == 0 {
            print!(
                "{:36}{}\n{table}",
                "Factors, by KiB",
                String::from_iter(
                    LENS.map(|len| format!("{:7.2}", len as f64 / 256.0).replace(".00", "   "))
                )
            );
            print_worst(
                "Rises of both the cost per byte and the factor, from the size before:",
                jumps,
            );
            print_worst("Factors over that of symmetric, aligned buffers on the world:", variants);
        }
        Ok(())
    })
}
