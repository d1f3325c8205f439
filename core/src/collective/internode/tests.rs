//! Runs the schedules with a thread for each node, over a link that counts.
//!
//! The manual's table of messages comes from here: `SYMHEAP_BLESS=1` writes it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use super::schedules::{self, Messenger};
use super::span;
use crate::base::scalar::{Operator, ReduceFn, Scalar};
use crate::collective::Operands;
use crate::memory::Local;

const PATIENCE: Duration = Duration::from_secs(120);

/// Its sender, how many messages in a row end with it, its data, and what keeps its sender waiting until it is dropped.
type Letter = (usize, usize, Vec<u8>, Sender<()>);

struct CountingLink<'a> {
    me: usize,
    outboxes: &'a [Sender<Letter>],
    inbox: Receiver<Letter>,
    early: RefCell<HashMap<usize, VecDeque<Letter>>>,
    posted: RefCell<HashMap<usize, VecDeque<*mut [u8]>>>,
    unreceived: RefCell<Vec<Receiver<()>>>,
    traffic: Cell<Traffic>,
}

/// What one node has sent.
#[derive(Clone, Copy, Default)]
struct Traffic {
    messages: usize,
    bytes: usize,
    /// The longest chain of messages that has ended on it.
    steps: usize,
}

impl Messenger for CountingLink<'_> {
    fn size(&self) -> usize {
        self.outboxes.len()
    }

    fn me(&self) -> usize {
        self.me
    }

    unsafe fn send(&self, to: usize, data: *mut [u8]) {
        let Traffic { messages, bytes, steps } = self.traffic.get();
        self.traffic.set(Traffic { messages: messages + 1, bytes: bytes + data.len(), steps });
        let (receipt, unreceived) = mpsc::channel();
        self.unreceived.borrow_mut().push(unreceived);
        // SAFETY: the caller vouches for the data.
        self.outboxes[to].send((self.me, steps + 1, unsafe { &*data }.to_vec(), receipt)).unwrap();
    }

    unsafe fn post(&self, from: usize, buffer: *mut [u8]) {
        self.posted.borrow_mut().entry(from).or_default().push_back(buffer);
    }

    fn await_receives(&self, from: usize, left: usize) {
        let (mut posted, mut early) = (self.posted.borrow_mut(), self.early.borrow_mut());
        let posted = posted.entry(from).or_default();
        while posted.len() > left {
            let Some((_, steps, data, _)) = early.entry(from).or_default().pop_front() else {
                let letter = self.inbox.recv_timeout(PATIENCE).unwrap();
                early.entry(letter.0).or_default().push_back(letter);
                continue;
            };
            let buffer = posted.pop_front().unwrap();
            assert_eq!(buffer.len(), data.len());
            // SAFETY: the poster vouches for the buffer.
            unsafe { buffer.cast::<u8>().copy_from(data.as_ptr(), data.len()) };
            self.traffic.update(|it| Traffic { steps: it.steps.max(steps), ..it });
        }
    }

    /// Each send is a rendezvous here, so a schedule that needs buffering hangs.
    fn await_sends(&self) {
        for unreceived in self.unreceived.take() {
            assert_eq!(unreceived.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected));
        }
    }
}

/// Runs a collective whose data has `len` bytes on each node, and checks its result.
type Trial = fn(&CountingLink, usize);

fn count(nodes: usize, trial: Trial, len: usize) -> Vec<Traffic> {
    let (outboxes, inboxes): (Vec<_>, Vec<_>) = (0..nodes).map(|_| mpsc::channel()).unzip();
    let outboxes = &outboxes[..];
    std::thread::scope(|scope| {
        let start = |(me, inbox)| {
            let node = move || {
                let (early, posted, unreceived, traffic) = Default::default();
                let link = CountingLink { me, outboxes, inbox, early, posted, unreceived, traffic };
                trial(&link, len);
                assert!(link.early.take().values().all(VecDeque::is_empty));
                link.traffic.get()
            };
            std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, node).unwrap()
        };
        let threads = Vec::from_iter(inboxes.into_iter().enumerate().map(start));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// `len` bytes of words that are `factor` times 1, 2, 3, 4, 5, 1 and so on.
fn words(factor: usize, len: usize) -> Vec<u64> {
    let mut words = [1, 2, 3, 4, 5].map(|word| word * factor as u64).repeat(len.div_ceil(40));
    words.truncate(len / 8);
    words
}

fn operands<'a>(dest: &'a mut [u64], source: *mut u64) -> Operands<'a> {
    let (count, dest) = (dest.len(), Local::private(dest.as_mut_ptr()));
    Operands { dest, source: Local::private(source), count, size: 8 }
}

fn sum() -> ReduceFn {
    Scalar::unsigned(8).kernel(Operator::Sum)
}

fn triangle(n: usize) -> usize {
    n * (n + 1) / 2
}

/// Odd nodes reduce in place.
fn reduce(link: &CountingLink, len: usize) {
    let (mut source, mut dest) = (words(link.me + 1, len), words(link.me % 2 * (link.me + 1), len));
    let mut operands = operands(&mut dest, source.as_mut_ptr());
    operands.source = [operands.source, operands.dest][link.me % 2];
    // SAFETY: both buffers have the count.
    unsafe { schedules::all_reduce(link, operands, sum()) };
    assert!(dest == words(triangle(link.size()), len) && source == words(link.me + 1, len));
}

fn scan(link: &CountingLink, len: usize) {
    let (mut with_own, mut before) = (words(link.me + 1, len), words(7, len));
    // SAFETY: both buffers have the count.
    unsafe { schedules::scan(link, operands(&mut before, with_own.as_mut_ptr()), sum()) };
    assert!(
        with_own == words(triangle(link.me + 1), len) && before == words(triangle(link.me), len)
    );
}

fn broadcast(link: &CountingLink, len: usize) {
    let root = link.size() / 3;
    let mut data = words(usize::from(link.me == root), len);
    // SAFETY: the buffer has the length.
    unsafe { schedules::broadcast(link, span(data.as_mut_ptr().cast(), 0, len), root) };
    assert!(data == words(1, len));
}

/// Bytes that count up from `first`, round a prime.
fn counting(first: usize, len: usize) -> Vec<u8> {
    let mut period: [u8; 251] = std::array::from_fn(|byte| byte as u8);
    period.rotate_left(first % 251);
    period.repeat(len / 251 + 1)[..len].to_vec()
}

fn collect(link: &CountingLink, len: usize) {
    let (size, me, mut starts) = (link.size(), link.me, vec![0; link.size() + 1]);
    // The parts are uneven, and some are empty if there are more nodes than bytes.
    (0..size).for_each(|node| starts[node + 1] = len * (node + 1) / size);
    let (all, mut data, own) = (counting(0, len), vec![255; len], starts[me]..starts[me + 1]);
    data[own.clone()].copy_from_slice(&all[own]);
    // SAFETY: the last part ends with the buffer.
    unsafe { schedules::all_gather(link, data.as_mut_ptr(), &starts) };
    assert!(data == all);
}

/// Each part has one byte at least.
fn alltoall(link: &CountingLink, len: usize) {
    let (size, me, part) = (link.size(), link.me, len.div_ceil(link.size()));
    let (mut source, mut dest) = (counting(2 * me * part, size * part), vec![255; size * part]);
    let (to, from) = (dest.as_mut_ptr(), source.as_mut_ptr());
    let parts = |peer| [from, to].map(|buffer| span(buffer, peer * part, part));
    // SAFETY: both buffers have a part for each node.
    unsafe {
        if part <= schedules::SMALL_PART {
            schedules::alltoall(link, parts, part);
        } else {
            to.add(me * part).copy_from(from.add(me * part), part);
            schedules::pairwise(link, |peer| Some(parts(peer)));
        }
    }
    let all = counting(me * part, 2 * size * part);
    assert!((0..size).all(|peer| dest[peer * part..][..part] == all[2 * peer * part..][..part]));
}

/// Each with the least bytes that all nodes together must send, in lengths of the data for each node but one.
const TRIALS: [(&str, Trial, usize); 5] = [
    ("Reduction", reduce, 2),
    ("Scan", scan, 1),
    ("Broadcast", broadcast, 1),
    ("Collect", collect, 1),
    ("All-to-all", alltoall, 1),
];

fn most(traffic: &[Traffic], of: fn(&Traffic) -> usize) -> usize {
    traffic.iter().map(of).max().unwrap()
}

/// The most messages of one node, and the most steps in a row.
fn check_small(nodes: usize, (name, trial, _): (&str, Trial, usize)) -> String {
    let (traffic, log) = (count(nodes, trial, 8), nodes.next_power_of_two().ilog2() as usize);
    let (messages, steps) = (most(&traffic, |it| it.messages), most(&traffic, |it| it.steps));
    assert!(messages <= 2 * log && steps <= log + 1, "{name} on {nodes}: {messages}, {steps}");
    format!("{messages}; {steps}")
}

/// The bytes of all nodes over the least possible, and those of the busiest over the data's length.
fn check_large(nodes: usize, (name, trial, least): (&str, Trial, usize), len: usize) -> String {
    let traffic = count(nodes, trial, len);
    let total = traffic.iter().map(|it| it.bytes).sum::<usize>() as f64
        / (least * (nodes - 1) * len) as f64;
    assert!(total <= 2.0, "{name} on {nodes}: {total}");
    format!("{total:.2}; {:.1}", most(&traffic, |it| it.bytes) as f64 / len as f64)
}

#[test]
fn every_schedule_is_right_and_within_its_bounds_on_few_nodes() {
    for (nodes, trial) in (2..=19).flat_map(|nodes| TRIALS.map(|trial| (nodes, trial))) {
        check_small(nodes, trial);
        check_large(nodes, trial, 66_008);
    }
    check_large(9, TRIALS[2], 1_200_008);
}

#[test]
fn the_manuals_counts_are_those_of_the_schedules() {
    const NODES: [usize; 4] = [2, 100, 1000, 4096];
    let mut table = String::from("| Nodes | 2 | 100 | 1,000 | 4,096 |\n|---|--:|--:|--:|--:|\n");
    for trial @ (name, ..) in TRIALS {
        table += &format!(
            "| {name}, small | {} |\n",
            NODES.map(|nodes| check_small(nodes, trial)).join(" | ")
        );
    }
    for trial @ (name, ..) in TRIALS {
        // So many parts that are too large to travel together would not fit in memory.
        let cell = |nodes| match name {
            "All-to-all" if nodes > 100 => String::new(),
            _ => check_large(nodes, trial, 32 << 10),
        };
        table += &format!("| {name}, large | {} |\n", NODES.map(cell).join(" | "));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/clusters.md");
    let page = std::fs::read_to_string(path).unwrap();
    let start = page.find("| Nodes | 2 |").unwrap();
    let end = start + page[start..].find("\n\n").unwrap() + 1;
    if std::env::var_os("SYMHEAP_BLESS").is_some() {
        return std::fs::write(path, [&page[..start], &table, &page[end..]].concat()).unwrap();
    }
    assert_eq!(page[start..end], table, "run this test with SYMHEAP_BLESS=1");
}
