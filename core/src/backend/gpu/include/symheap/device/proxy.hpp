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

enum class Command : u32 { Store, Atomic, Payload, InPlace, Fence, Quiet, Collective };
constexpr u64 FETCHES = 1 << 4, IS_FENCED = 1 << 5, IS_AWAITED = 1 << 5, IS_WRITTEN = 1ull << 63;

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

// Serves the request in the inbox, if there is one. The lanes that come here together share the work, so that
// none of them sleeps while another holds the lock.
SYMHEAP_OUT_OF_LINE bool help_with_inbox() {
  const u64 lanes = active_lanes();
  const u32 rank = __popcll(lanes & ((1ull << Wave::rank()) - 1));
  if (!from_lane(lanes, rank == 0 && take_request(*symheap_state.inbox, *symheap_state.inbox_lock), __ffsll(lanes) - 1)) return false;
  sync_lanes(lanes);
  Inbox &inbox = *symheap_state.inbox;
  if (rank == 0 && inbox.unit == 0) store_relaxed(&inbox.old, apply_any(inbox.atomic));
  else if (rank == 0 || !inbox.is_serial) copy_share(inbox, rank, inbox.is_serial ? 1 : __popcll(lanes));
  sync_lanes(lanes);
  if (rank == 0) end_request(*symheap_state.inbox, *symheap_state.inbox_lock);
  return true;
}

// For a thread that polls. Its grid may leave no room for the kernel that serves the inbox, so the
// thread does that itself, for a sixteenth of the time.
SYMHEAP_DEVICE void help_now_and_then() {
  if (__builtin_expect(has_proxy() && u32(clock64()) % (1 << 16) < 1 << 12, false)) help_with_inbox();
}

// What a wait does between two looks.
SYMHEAP_DEVICE void idle() { help_now_and_then(), pause(); }

// A request on its way to the queue.
struct Request {
  u64 head, address, first, second, ticket;
  // The counter of the host's that it waits for, that counter's copy in device memory, the value that it wants, and since when.
  const u64 *counter;
  u64 *known, wanted, began;
};

// What a wait for the host does between two looks. Once it lasts, it sleeps for a sixteenth of its time.
template <class R> SYMHEAP_DEVICE void back_off(R &request) {
  constexpr u64 EAGER_FOR = 1 << 16, LONGEST_SLEEP = 1 << 20;
  if (clock64() - request.began < EAGER_FOR || help_with_inbox()) return;
  const u64 share = (clock64() - request.began) / 16;
  delay(share < LONGEST_SLEEP ? share : LONGEST_SLEEP);
}

// Pairs with the acquiring load of the copy, in other threads of this GPU.
SYMHEAP_DEVICE void pass_on(u64 *known, u64 seen) { fence_within_gpu(), store_relaxed(known, seen); }

// Thousands of waves that read one word across the bus hold up every other access of the GPU. So only those that are
// next in line read the counter freely. The others take turns at it, and mostly watch its copy.
template <class R> SYMHEAP_DEVICE void await_host(R &request) {
  constexpr u64 NEXT_IN_LINE = 8;
  for (request.began = clock64(); load_relaxed(request.known) + NEXT_IN_LINE < request.wanted; back_off(request)) {
    if (load_relaxed(&symheap_state.table->has_reader) || exchange(&symheap_state.table->has_reader, 1)) continue;
    // This load of the counter and the one below pair with the host's releasing store.
    const u64 seen = load_acquire(request.counter);
    if (seen > load_relaxed(request.known)) pass_on(request.known, seen);
    store_relaxed(&symheap_state.table->has_reader, 0);
    if (seen >= request.wanted) return;
  }
  if (load_acquire(request.known) >= request.wanted) return;
  for (;; back_off(request)) {
    const u64 seen = load_acquire(request.counter);
    if (seen >= request.wanted) return pass_on(request.known, seen);
  }
}

// Waits until the request, and all before it, are complete.
template <class R> SYMHEAP_DEVICE void await_completion(R &request) {
  request.counter = &symheap_state.proxy->completed, request.known = &symheap_state.table->known_completed;
  request.wanted = request.ticket + 1;
  await_host(request);
}

// Waits until the slots before the ticket `wanted` have been freed.
template <class R> SYMHEAP_DEVICE void await_room(R &request) {
  request.counter = &symheap_state.proxy->freed, request.known = &symheap_state.table->known_freed;
  await_host(request);
}

// Takes `slots` slots, and waits until they are free. The lanes that come here together take theirs with one
// atomic, and wait as one.
template <class R> SYMHEAP_DEVICE void reserve(R &request, u32 slots) {
  const u64 lanes = active_lanes();
  u32 before = 0, total = 0;
#pragma unroll 1
  for (u64 rest = lanes; rest; rest &= rest - 1) {
    if (u32(__ffsll(rest) - 1) == Wave::rank()) before = total;
    total += from_lane(lanes, slots, __ffsll(rest) - 1);
  }
  u64 first = 0;
  if (before == 0) {
    first = native_add<true>(symheap_state.table->tickets, u64(total));
    store_relaxed(symheap_state.proxy->is_used, 1);
  }
  first = from_lane(lanes, first, __ffsll(lanes) - 1);
  request.ticket = first + before;
  if (first + total > QUEUE_SLOTS) request.wanted = first + total - QUEUE_SLOTS, await_room(request);
}

SYMHEAP_DEVICE u64 *slot(u64 ticket) { return symheap_state.proxy->slots[ticket % QUEUE_SLOTS]; }
SYMHEAP_DEVICE u64 *payload(u64 ticket) { return slot(ticket) + 4; }

template <class R> SYMHEAP_DEVICE void post(R &request) {
  u64 *words = slot(request.ticket);
  store_relaxed(words + 3, request.second | IS_WRITTEN);
  store_relaxed(words + 2, request.first | IS_WRITTEN);
  store_relaxed(words + 1, request.address | IS_WRITTEN);
  store_relaxed(words, request.head | request.first >> 63 << 6 | request.second >> 63 << 7 | IS_WRITTEN);
}

// A request with no payload but its reply: a word's old bits, which this gives.
SYMHEAP_OUT_OF_LINE u64 submit(u64 head, u64 address, u64 value, u64 compare) {
  Request variables;
  auto &request = on_stack(variables);
  request.head = head, request.address = address, request.first = value, request.second = compare;
  reserve(request, head & FETCHES ? 2 : 1);
  post(request);
  if (request.head & FETCHES || request.head == u64(Command::Quiet)) await_completion(request);
  if (!(request.head & FETCHES)) return 0;
  // The acquire keeps this load before the store that gives the slots back.
  const u64 old = load_acquire(payload(request.ticket));
  store_relaxed(slot(request.ticket), 0);
  return old;
}

// Hands a fence or a quiet to the host, unless all requests so far are known to be complete.
SYMHEAP_DEVICE void order_requests(Command command) {
  const DeviceTable *table = symheap_state.table;
  if (has_proxy() && load_relaxed(table->tickets) > load_acquire(&table->known_completed)) submit(head(command), 0, 0, 0);
}

// This thread's share of a copy whose two ends are equally misaligned.
template <class Group> SYMHEAP_DEVICE void copy_payload(char *to, const char *from, u32 len) {
  const u32 before = -u32(u64(to)) % 16 < len ? -u32(u64(to)) % 16 : len, wide = (len - before) & ~15u;
#pragma unroll 1
  for (u32 at = before + 16 * Group::rank(); at < before + wide; at += 16 * Group::size()) copy_word<u128>(to + at, from + at);
#pragma unroll 1
  for (u32 at = Group::rank(); at < len - wide; at += Group::size()) {
    const u32 byte = at < before ? at : at + wide;
    to[byte] = from[byte];
  }
}

// A put, or with FETCHES in `flags` a get. The host reads or writes a local side in a heap by itself, if that is
// long or the call is not IS_AWAITED. Other data passes through the queue, a piece at a time.
template <class Group> SYMHEAP_OUT_OF_LINE void request_transfer(u32 flags, const void *local, const void *at, u64 len, int pe) {
  // The pieces of all of a wave's threads must fit in the queue together.
  auto piece = [] { return Group::size() == 1 ? LONGEST_PAYLOAD / 8 : LONGEST_PAYLOAD; };
  struct : Request {
    char *local;
    u64 left;
    bool gets, is_in_place;
  } variables;
  auto &request = on_stack(variables);
  request.local = static_cast<char *>(const_cast<void *>(local)), request.left = len, request.gets = flags & FETCHES;
  request.is_in_place = has(heap_of(local), request.local, len) && (len > piece() || flags == FETCHES);
  request.head = head(request.is_in_place ? Command::InPlace : Command::Payload, pe) | flags, request.address = heap_address(at);
  // A payload is as misaligned as the local side, so that the copy can take wide units.
  request.second = request.is_in_place ? heap_address(local) : u64(local) % 16;
  auto data = [&] { return reinterpret_cast<char *>(payload(request.ticket)) + request.second; };

  for (Group::sync(); request.left > 0; Group::sync()) {
    request.first = request.is_in_place || request.left < piece() ? request.left : piece();
    if (Group::rank() == 0) reserve(request, request.is_in_place ? 1 : 1 + (request.second + request.first + 31) / 32);
    request.ticket = Group::from_first(request.ticket);
    Group::sync();
    if (!request.gets && !request.is_in_place) copy_payload<Group>(data(), request.local, request.first), Group::sync();
    if (Group::rank() == 0) {
      // Pairs with the host's acquiring loads of the request.
      if (!request.gets || request.is_in_place) fence_acq_rel();
      post(request);
      if (request.is_in_place ? request.head & IS_AWAITED : request.gets) await_completion(request);
    }
    if (request.gets && !request.is_in_place) {
      Group::sync();
      copy_payload<Group>(request.local, data(), request.first);
      Group::sync();
      // Pairs with the host's acquiring load of the request's first word.
      if (Group::rank() == 0) fence_acq_rel(), store_relaxed(slot(request.ticket), 0);
    }
    request.local = request.local + request.first, request.address = request.address + request.first;
    request.left = request.left - request.first;
  }
}

enum class ProxyCollective : u32 { Barrier, Exchange, Broadcast, Fcollect, Alltoall, Reduce, InclusiveScan, ExclusiveScan };

// The words of this PE that belong to the team in `slot`. The first two count its barriers.
SYMHEAP_DEVICE u64 *own_words(int slot) { return symheap_state.own_block->kernel_barriers[slot]; }
constexpr int ARGUMENTS = 2, EXCHANGED = 3, IS_DONE = 7;

// Has the host complete the earlier requests, and run a collective. It keeps no slot while it waits: another
// member may first need a request that is behind it in the queue.
SYMHEAP_OUT_OF_LINE void submit_collective(u64 head, u64 dest, u64 source, u64 count) {
  Request variables;
  auto &request = on_stack(variables);
  request.head = head, request.address = dest, request.first = source, request.second = count;
  store_relaxed(own_words(head >> 32) + IS_DONE, 0);
  reserve(request, 1);
  // Pairs with the host's acquiring loads of the request.
  fence_acq_rel();
  post(request);
  // Pairs with the host's releasing store.
  for (request.began = clock64(); !load_acquire(own_words(request.head >> 32) + IS_DONE);) back_off(request);
}

// The team's own words take two more arguments: a barrier's tag, or the elements' size and a root.
template <class Group>
SYMHEAP_DEVICE void request_collective(int slot, u64 detail, u64 dest, u64 source, u64 count, u32 size_or_tag, u32 member = 0) {
  Group::sync();
  if (Group::rank() == 0) {
    store_relaxed(own_words(slot) + ARGUMENTS, u64(member) << 32 | size_or_tag);
    submit_collective(head(Command::Collective, slot) | detail, dest, source, count);
  }
  Group::sync();
}

}  // namespace engine
}  // namespace symheap
#endif
