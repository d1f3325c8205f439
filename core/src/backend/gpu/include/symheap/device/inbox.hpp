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

enum class Served : int { Nothing, Atomic, Copy };

// Carries out the request in the inbox, unless there is none or another group is at it.
template <class Group> SYMHEAP_DEVICE Served serve(Inbox &inbox, InboxLock &lock) {
  u64 posted = 0;
  // The exchange pairs with the fence of the last group that served, and the acquire with the host's release.
  if (Group::rank() == 0 && !load_relaxed(&lock.is_held) && !exchange(&lock.is_held, 1)) {
    posted = load_acquire(&inbox.posted);
    if (posted == load_relaxed(&lock.served)) posted = 0, exchange(&lock.is_held, 0);
  }
  if ((posted = Group::from_first(posted)) == 0) return Served::Nothing;

  const u64 unit = inbox.unit, threads = inbox.is_serial ? 1 : Group::size();
  // Releases the host's earlier work to whoever acquires what is written here.
  fence_acq_rel();
  if (Group::rank() < threads) {
    switch (unit) {
      case 0: store_relaxed(&inbox.old, apply_any(inbox.atomic)); break;
      case 1: copy_blocks<1>(inbox.transfer, Group::rank(), threads); break;
      case 2: copy_blocks<2>(inbox.transfer, Group::rank(), threads); break;
      case 4: copy_blocks<4>(inbox.transfer, Group::rank(), threads); break;
      default: copy_blocks<8>(inbox.transfer, Group::rank(), threads);
    }
  }
  Group::sync();
  if (Group::rank() == 0) {
    store_relaxed(&lock.served, posted);
    // Pairs with the host's acquiring load, and with the next holder's exchange.
    fence_acq_rel();
    store_relaxed(&inbox.served, posted);
    store_relaxed(&lock.is_held, 0);
  }
  return unit == 0 ? Served::Atomic : Served::Copy;
}

}  // namespace engine
}  // namespace symheap
#endif
