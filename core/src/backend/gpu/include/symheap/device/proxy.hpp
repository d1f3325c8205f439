// Hands operations on the PEs of other nodes to the host's proxy thread. proxy/kernel_queue.rs
// describes the protocol, and proxy/request.rs the encoding.
#ifndef SYMHEAP_DEVICE_PROXY_HPP
#define SYMHEAP_DEVICE_PROXY_HPP

#include <symheap/device/state.hpp>

namespace symheap {
namespace engine {

constexpr u64 QUEUE_SLOTS = 1 << 17, LONGEST_PAYLOAD = 32 << 10;

struct ProxyQueue {
  u64 freed, completed, padding[6], is_used[8];
  u64 slots[QUEUE_SLOTS + LONGEST_PAYLOAD / 32 + 1][4];
};

static_assert(sizeof(ProxyQueue) == 4227232, "layout.rs has other sizes");

enum class Command : u32 { Store, Atomic, Put, Get, PutFromHeap, GetIntoHeap, Fence, Quiet, Collective };
constexpr u64 FETCHES = 1 << 4, IS_FENCED = 1 << 5, IS_WRITTEN = 1ull << 63;

// A request's first word. `subject` is a world PE, or the slot of a collective's team.
SYMHEAP_DEVICE u64 head(Command command, int subject = 0) { return u64(command) | u64(subject) << 32; }

// The part of that word that describes an operation on elements `N`.
template <class N> SYMHEAP_DEVICE u64 detail(u32 operation, Operator op = Operator::Sum) {
  return u32(N::kind) << 8 | N::width << 12 | u32(op) << 20 | operation << 24;
}

// An address in a heap as the host reads it: the heap's number, and the offset.
SYMHEAP_DEVICE u64 heap_address(const void *at) {
  const HeapRecord &heap = heap_of(at);
  return u64(&heap - symheap_state.heaps) << 62 | (u64(at) - heap.base);
}

SYMHEAP_OUT_OF_LINE void help_with_inbox() {
  // One request is mostly followed by another.
  for (int looks = 0; looks < 1; looks++)
    if (serve<Thread>(*symheap_state.inbox, *symheap_state.inbox_lock) != Served::Nothing) looks = -8;
}

// For a thread that polls. Its grid may leave no room for the kernel that serves the inbox, so the
// thread does that itself, for a thirty-second of the time.
SYMHEAP_DEVICE void help_now_and_then() {
  if (__builtin_expect(symheap_state.proxy && u32(clock64()) % (1 << 16) < 1 << 11, false)) help_with_inbox();
}

// What a wait does between two looks.
SYMHEAP_DEVICE void idle() { help_now_and_then(), pause(); }

// Waits until a counter that the host raises has reached `wanted`, and gives its value. Every look
// crosses the bus, so a wait that lasts sleeps for a sixteenth of its time.
SYMHEAP_OUT_OF_LINE u64 await_host(const u64 *counter, u64 wanted) {
  constexpr u64 EAGER_FOR = 1 << 16, LONGEST_SLEEP = 1 << 20;
  for (const u64 began = clock64();;) {
    // Pairs with the host's releasing store.
    const u64 seen = load_acquire(counter), waited = clock64() - began;
    if (seen >= wanted) return seen;
    if (waited < EAGER_FOR) continue;
    help_with_inbox();
    delay(waited / 16 < LONGEST_SLEEP ? waited / 16 : LONGEST_SLEEP);
  }
}

// As `await_host`, for a counter of which `known` has an earlier value.
SYMHEAP_DEVICE void await_counter(const u64 *counter, u64 *known, u64 wanted) {
  if (load_acquire(known) >= wanted) return;
  const u64 seen = await_host(counter, wanted);
  // Pairs with the acquire above, in other threads.
  fence_acq_rel();
  store_relaxed(known, seen);
}

// Takes `slots` slots, and gives the ticket of the first once all are free. The lanes that come here
// together take theirs with one atomic, and wait as one.
SYMHEAP_OUT_OF_LINE u64 reserve(u32 slots) {
  const u64 lanes = active_lanes();
  const u32 leader = __ffsll(lanes) - 1;
  u32 before = 0, total = 0;
  for (u64 rest = lanes; rest; rest &= rest - 1) {
    const u32 lane = __ffsll(rest) - 1;
    if (lane == Wave::rank()) before = total;
    total += from_lane(lanes, slots, lane);
  }
  u64 first = 0;
  if (Wave::rank() == leader) {
    first = native_add<true>(symheap_state.table->tickets, u64(total));
    store_relaxed(symheap_state.proxy->is_used, 1);
    if (first + total > QUEUE_SLOTS)
      await_counter(&symheap_state.proxy->freed, &symheap_state.table->known_freed, first + total - QUEUE_SLOTS);
  }
  sync_lanes(lanes);
  return from_lane(lanes, first, leader) + before;
}

SYMHEAP_DEVICE u64 *slot(u64 ticket) { return symheap_state.proxy->slots[ticket % QUEUE_SLOTS]; }
SYMHEAP_DEVICE u64 *payload(u64 ticket) { return slot(ticket) + 4; }

SYMHEAP_DEVICE void post(u64 ticket, u64 head, u64 address = 0, u64 first = 0, u64 second = 0) {
  u64 *words = slot(ticket);
  store_relaxed(words + 3, second | IS_WRITTEN);
  store_relaxed(words + 2, first | IS_WRITTEN);
  store_relaxed(words + 1, address | IS_WRITTEN);
  store_relaxed(words, head | first >> 63 << 6 | second >> 63 << 7 | IS_WRITTEN);
}

// Waits until the request with `ticket`, and all before it, are complete.
SYMHEAP_DEVICE void await_completion(u64 ticket) {
  await_counter(&symheap_state.proxy->completed, &symheap_state.table->known_completed, ticket + 1);
}

// Hands a fence or a quiet to the host, unless all requests so far are known to be complete.
SYMHEAP_OUT_OF_LINE void order_requests(Command command) {
  if (load_relaxed(symheap_state.table->tickets) <= load_acquire(&symheap_state.table->known_completed)) return;
  const u64 ticket = reserve(1);
  post(ticket, head(command));
  if (command == Command::Quiet) await_completion(ticket);
}

// A store or an atomic. Gives the word's old bits, if it fetches them.
SYMHEAP_OUT_OF_LINE u64 request_word(u64 head, const void *at, u64 value, u64 compare) {
  const u64 ticket = reserve(head & FETCHES ? 2 : 1);
  post(ticket, head, heap_address(at), value, compare);
  if (!(head & FETCHES)) return 0;
  await_completion(ticket);
  // The acquire keeps this load before the store that gives the slots back.
  const u64 old = load_acquire(payload(ticket));
  store_relaxed(slot(ticket), 0);
  return old;
}

// A put or a get. The host reads or writes a local side in a heap by itself, if that is long or the
// call need not wait for it. Other data passes through the queue, a piece at a time.
template <class Group> SYMHEAP_OUT_OF_LINE void request_transfer(bool gets, bool blocks, char *local, const void *at, u64 len, int pe) {
  // The pieces of all of a wave's threads must fit in the queue together.
  const u64 piece = Group::size() == 1 ? LONGEST_PAYLOAD / 8 : LONGEST_PAYLOAD;
  const bool is_in_place = len > 0 && has(heap_of(local), local, len) && (len > piece || (gets && !blocks));
  Group::sync();
  if (is_in_place && Group::rank() == 0) {
    // Pairs with the host's acquiring loads of the request.
    fence_acq_rel();
    post(reserve(1), head(gets ? Command::GetIntoHeap : Command::PutFromHeap, pe), heap_address(at), len, heap_address(local));
    if (blocks) order_requests(Command::Quiet);
  }
  for (u64 done = 0; !is_in_place && done < len; done += piece) {
    // The payload is as misaligned as the local side, so that the copy can take wide units.
    const u64 part = len - done < piece ? len - done : piece, skew = u64(local) % 16;
    const u64 ticket = Group::from_first(Group::rank() == 0 ? reserve(1 + (skew + part + 31) / 32) : 0);
    char *data = reinterpret_cast<char *>(payload(ticket)) + skew;
    if (gets && Group::rank() == 0) {
      post(ticket, head(Command::Get, pe), heap_address(at) + done, part, skew);
      await_completion(ticket);
    }
    Group::sync();
    copy_unaligned<Group>(gets ? local + done : data, gets ? data : local + done, part);
    Group::sync();
    if (Group::rank() != 0) continue;
    // Pairs with the host's acquiring load of the request's first word.
    fence_acq_rel();
    if (gets) store_relaxed(slot(ticket), 0);
    else post(ticket, head(Command::Put, pe), heap_address(at) + done, part, skew);
  }
  Group::sync();
}

enum class ProxyCollective : u32 { Barrier, Exchange, Broadcast, Fcollect, Alltoall, Reduce, InclusiveScan, ExclusiveScan };

// What a collective's request has beyond its own words.
struct CollectiveArgs {
  // A data collective's element size and root; or a barrier's tag, the
  // member whose two words an exchange wants, and this member's two.
  u64 words[4];
};

// The words of this PE that follow a team's barrier counter.
SYMHEAP_DEVICE u64 *own_words(const TeamRecord &record) { return symheap_state.own_block->kernel_barriers[record.slot]; }
constexpr int EXCHANGED = 3, IS_DONE = 7;

// Has the host complete the earlier requests, and run a collective. It keeps no slot while it waits:
// another member may first need a request that is behind it in the queue.
template <class Group>
SYMHEAP_OUT_OF_LINE void request_collective(const TeamRecord &record, u64 detail, u64 dest, u64 source, u64 count, CollectiveArgs args) {
  Group::sync();
  if (Group::rank() == 0) {
    store_relaxed(own_words(record) + IS_DONE, 0);
    const u64 ticket = reserve(2);
    for (int i = 0; i < 4; i++) store_relaxed(payload(ticket) + i, args.words[i]);
    // Pairs with the host's acquiring loads of the request.
    fence_acq_rel();
    post(ticket, head(Command::Collective, record.slot) | detail, dest, source, count);
    await_host(own_words(record) + IS_DONE, 1);
  }
  Group::sync();
}

}  // namespace engine
}  // namespace symheap
#endif
