// The polling kernel. This text follows kernels.cu, and host/polling.rs describes the protocol.

struct PollingMailbox {
  u64 request[8], padding[8], reply[2], status;
};

struct PollingArgs {
  PollingMailbox *mailbox;
  u64 first_sequence;
};

static_assert(sizeof(PollingMailbox) == 152 && sizeof(PollingArgs) == 16, "layout.rs has other sizes");

constexpr u64 STOPPED = 0, RUNNING = 2;

// A poll crosses the bus, and takes about a microsecond. The kernel ends when it has no work, and in
// any case soon, because a device synchronisation or another process's kernel has to wait for it.
constexpr u32 IDLE_POLLS = 32, ALL_POLLS = 256;

// A poll straight after a reply comes too soon for the next request, and holds up the poll that
// would find it. These pauses take half a microsecond, in which the host can write that request.
constexpr u32 PAUSES = 8;

// Thread `i` reads word `i` of the request, so that a poll is one transaction on the bus.
extern "C" __global__ void poll_host(PollingArgs args) {
  __shared__ u32 halves[sizeof(AtomicRequest) / sizeof(u32)];
  PollingMailbox &mailbox = *args.mailbox;
  const bool leads = threadIdx.x == 0;
  if (leads) store_relaxed(&mailbox.status, RUNNING);
  for (u32 sequence = args.first_sequence, polls = 0, idle = 0; polls < ALL_POLLS && idle < IDLE_POLLS; polls++, idle++) {
    // Pairs with the host's releasing store.
    u64 word = load_acquire(mailbox.request + threadIdx.x);
    halves[threadIdx.x] = u32(word);
    if (!__syncthreads_and(word >> 32 == sequence)) continue;
    if (leads) {
      const AtomicRequest request = bit_cast<AtomicRequest>(halves);
      // Releases the host's earlier work to whoever acquires the word.
      if (Primitive(request.primitive) != Primitive::Fetch) fence_acq_rel();
      u64 old = apply_any(request), tag = u64(sequence) << 32;
      // Pairs with the host's acquiring loads of the reply.
      fence_acq_rel();
      store_relaxed(mailbox.reply, tag | u32(old));
      store_relaxed(mailbox.reply + 1, tag | old >> 32);
      for (u32 i = 0; i < PAUSES; i++) pause();
    }
    __syncthreads();
    sequence++, idle = 0;
  }
  // Pairs with the host's acquiring load of the status.
  fence_acq_rel();
  if (leads) store_relaxed(&mailbox.status, STOPPED);
}
