// The GPU's side of the inbox, which holds what other nodes ask of this GPU. host/inbox.rs describes
// the protocol.
#ifndef SYMHEAP_DEVICE_INBOX_HPP
#define SYMHEAP_DEVICE_INBOX_HPP

#include <symheap/device/group.hpp>
#include <symheap/device/work.hpp>

namespace symheap {
namespace engine {

struct Inbox {
  u64 posted, unit, is_serial, has_kernel;
  AtomicRequest atomic;
  u64 served, old, padding[6];
  TransferArgs transfer;
};

struct InboxLock {
  u64 is_held, served;
};

static_assert(sizeof(Inbox) == 592 && sizeof(InboxLock) == 16, "layout.rs has other sizes");

// Gives the number of the inbox's request and takes the lock, unless there is none or another thread is at it.
SYMHEAP_DEVICE u64 take_request(Inbox &inbox, InboxLock &lock) {
  // The exchange pairs with the fence in `end_request`, and the acquire with the host's release.
  if (load_relaxed(&lock.is_held) || exchange(&lock.is_held, 1)) return 0;
  const u64 posted = load_acquire(&inbox.posted);
  if (posted == load_relaxed(&lock.served)) return exchange(&lock.is_held, 0), 0;
  store_relaxed(&lock.served, posted);
  // Releases the host's earlier work to whoever acquires what the request writes.
  fence_acq_rel();
  return posted;
}

SYMHEAP_DEVICE void end_request(Inbox &inbox, InboxLock &lock) {
  // Pairs with the host's acquiring load, and with the next holder's exchange.
  fence_acq_rel();
  store_relaxed(&inbox.served, load_relaxed(&lock.served));
  exchange(&lock.is_held, 0);
}

template <class Bits> SYMHEAP_DEVICE void copy_word(char *to, const char *from) { write(to, read<Bits>(from, true), true); }

// Copies the share of thread `thread` of `threads`, with few registers. Each look at the inbox crosses the bus, so
// what every unit needs is read once.
SYMHEAP_DEVICE void copy_share(const Inbox &inbox, u32 thread, u32 threads) {
  const TransferArgs &args = inbox.transfer;
  struct {
    char *to, *to_start;
    const char *from, *from_start;
    const BlockOffsets *offsets;
    u32 next, step, end, block, block_len, dim, rank, unit;
  } variables;
  auto &at = on_stack(variables);
  at.next = thread, at.step = threads;
  at.to_start = args.to, at.from_start = args.from, at.offsets = args.offsets;
  at.end = args.end, at.block_len = args.block, at.rank = args.rank, at.unit = inbox.unit;
#pragma unroll 1
  for (at.next = at.next + args.begin; at.next < at.end; at.next = at.next + at.step) {
    at.block = at.next / at.block_len;
    const u32 within = (at.next - at.block * at.block_len) * at.unit;
    at.to = at.to_start + within, at.from = at.from_start + within;
    if (at.offsets) {
      // Of the blocks with one destination, the last wins.
      if ((at.block + 1) * at.block_len < at.end && at.offsets[at.block + 1].to == at.offsets[at.block].to) continue;
      at.to = at.to + at.offsets[at.block].to, at.from = at.from + at.offsets[at.block].from;
    }
#pragma unroll 1
    for (at.dim = 0; at.dim < at.rank; at.dim = at.dim + 1) {
      const u32 step = at.block % u32(args.strides[at.dim].count);
      at.to = at.to + step * args.strides[at.dim].to, at.from = at.from + step * args.strides[at.dim].from;
      at.block = at.block / u32(args.strides[at.dim].count);
    }
    switch (at.unit) {
      case 1: copy_word<u8>(at.to, at.from); break;
      case 2: copy_word<u16>(at.to, at.from); break;
      case 4: copy_word<u32>(at.to, at.from); break;
      default: copy_word<u64>(at.to, at.from);
    }
  }
}

}  // namespace engine
}  // namespace symheap
#endif
