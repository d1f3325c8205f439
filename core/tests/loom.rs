//! The barrier and the ticket lock, compiled against loom's atomics and run in every order that the
//! memory model allows. loom's cells fail on any access that the orderings do not separate.

#[allow(dead_code)]
#[path = "../src/node/barrier.rs"]
mod barrier;
#[allow(dead_code)]
#[path = "../src/memory/ordering.rs"]
mod ordering;
#[allow(dead_code)]
#[path = "../src/ops/ticket.rs"]
mod ticket;

use std::sync::Arc;

use barrier::{BarrierGroup, Mailbox, NodeBarrier, ROOTS_LEAD};
use loom::cell::Cell;
use loom::sync::atomic::{self, AtomicU32};
use loom::thread;
use ordering::{LOAD, UPDATE};
use ticket::{Ticket, Word};

/// Runs `work` on `threads` threads that share what `make` makes.
fn model<T: 'static>(
    threads: usize,
    make: impl Fn() -> T + Send + Sync + 'static,
    work: fn(&T, usize),
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(if threads == 2 { 4 } else { 2 });
    builder.check(move || {
        let shared = Arc::new(make());
        let spawn = |me| {
            let shared = shared.clone();
            thread::spawn(move || work(&shared, me))
        };
        let others: Vec<_> = (1..threads).map(spawn).collect();
        work(&shared, 0);
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

struct ModelNode {
    mailboxes: Vec<Mailbox<Cell<u64>>>,
    /// Stands for symmetric memory that one member writes before a barrier, and another reads after.
    heap: Cell<u64>,
}

struct Member<'a>(&'a ModelNode, usize);

impl BarrierGroup for Member<'_> {
    type Data = Cell<u64>;

    fn members(&self) -> usize {
        self.0.mailboxes.len()
    }

    fn me(&self) -> usize {
        self.1
    }

    fn mailbox(&self, member: usize) -> &Mailbox<Cell<u64>> {
        &self.0.mailboxes[member]
    }

    fn wait_for(&self, _: usize, arrived: impl Fn() -> bool) {
        while !arrived() {
            thread::yield_now();
        }
    }

    fn mismatch(&self, member: usize, _: u64) -> ! {
        panic!("the tag of member {member} was read too early or too late")
    }
}

fn meet<const FLAT: bool, const ROUNDS: u64>(node: &ModelNode, me: usize) {
    let (member, members) = (Member(node, me), node.mailboxes.len());
    for count in 1..=ROUNDS {
        if count as usize % members == me {
            assert_eq!(node.heap.replace(count), count - 1);
        }
        let barrier = NodeBarrier { group: &member, count, tag: 10 * count };
        let fill = |slot: &Cell<u64>| slot.set(count + me as u64);
        if FLAT {
            barrier.all_to_all(fill)
        } else {
            barrier.through_leader(fill)
        }
        (0..members).for_each(|other| assert_eq!(barrier.data(other).get(), count + other as u64));
    }
}

fn node(members: usize) -> impl Fn() -> ModelNode {
    move || ModelNode {
        mailboxes: (0..members).map(|_| Mailbox::default()).collect(),
        heap: Cell::new(0),
    }
}

/// The fifth barrier reuses the first one's slots.
#[test]
fn a_barrier_orders_posts_and_memory() {
    model(2, node(2), meet::<true, 5>);
    model(2, node(2), meet::<false, 5>);
}

/// Member 0 gets as far ahead as it may, and reuses its first slot.
#[test]
fn a_member_that_leaves_early_overwrites_nothing() {
    model(2, node(2), |node, me| {
        let member = Member(node, me);
        let (barrier, mut settled) =
            (|count| NodeBarrier { group: &member, count, tag: 10 * count }, 0);
        for count in 1..=5 {
            let lead = if me == 0 && count > 2 { ROOTS_LEAD } else { 0 };
            while settled + 1 + lead < count {
                settled += 1;
                barrier(settled).await_all();
            }
            barrier(count).hear_from(0, |slot| slot.set(count));
            assert_eq!(barrier(count).data(0).get(), count);
        }
    });
}

/// Members 1 and 2 hear of each other only through the leader.
#[test]
fn a_leader_passes_on_what_it_acquired() {
    model(3, node(3), |node, me| {
        let member = Member(node, me);
        let barrier = NodeBarrier { group: &member, count: 1, tag: 0 };
        // loom cannot explore two threads that spin at once, so member 1 slots and then leaves.
        if me == 1 {
            let leaver = Leaver(member);
            return NodeBarrier { group: &leaver, count: 1, tag: 0 }
                .through_leader(|slot| slot.set(7));
        }
        barrier.through_leader(|_| {});
        assert_eq!(barrier.data(1).get(), 7);
    });
}

struct Leaver<'a>(Member<'a>);

impl BarrierGroup for Leaver<'_> {
    type Data = Cell<u64>;

    fn members(&self) -> usize {
        self.0.members()
    }

    fn me(&self) -> usize {
        self.0.me()
    }

    fn mailbox(&self, member: usize) -> &Mailbox<Cell<u64>> {
        self.0.mailbox(member)
    }

    fn wait_for(&self, _: usize, _: impl Fn() -> bool) {}

    fn mismatch(&self, member: usize, tag: u64) -> ! {
        self.0.mismatch(member, tag)
    }
}

/// The engine applies the same four atomics to a lock's word, with these very orderings.
impl Word for AtomicU32 {
    fn load(&self) -> u32 {
        self.load(LOAD)
    }

    fn fetch_add(&self, value: u32) -> u32 {
        self.fetch_add(value, UPDATE)
    }

    fn add(&self, value: u32) {
        Word::fetch_add(self, value);
    }

    fn compare_swap(&self, expected: u32, value: u32) -> bool {
        self.compare_exchange(expected, value, UPDATE, LOAD).is_ok()
    }
}

/// Each holder finds the count that its ticket says, so the lock excludes and serves in order.
#[test]
fn a_lock_excludes_and_is_fair_also_where_its_tickets_wrap() {
    for first in [0, u16::MAX] {
        let lock = move || (AtomicU32::new(u32::from(first) * 0x1_0001), Cell::new(first));
        model(2, lock, |(word, served), me| {
            for count in 0..2 {
                let tried = (count == me).then(|| Ticket::draw_if_free(word)).flatten();
                let (ticket, held) =
                    tried.map_or_else(|| Ticket::draw(word), |ticket| (ticket, true));
                while !held && ticket.ahead(word) > 0 {
                    thread::yield_now();
                }
                assert_eq!(served.replace(ticket.0.wrapping_add(1)), ticket.0);
                ticket.release(word);
            }
        });
    }
}
