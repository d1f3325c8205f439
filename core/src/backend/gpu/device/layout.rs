//! The structures that both the host and the GPU read.
//!
//! Each has a twin with the same name and fields, in the device library or beside the built-in
//! kernels. Both sides assert the size. The test that compiles the
//! kernels also has the GPU's compiler check every field's offset against the one here.

use std::sync::atomic::{AtomicU8, AtomicU64};

use crate::memory::{AtomicGate, MAX_DIMS, WORD_GROUPS};

/// The most PEs of a node that kernels, and collectives on streams, work with.
pub(crate) const MAX_LOCAL_PES: usize = 128;
/// The most teams of one PE that streams and kernels can use at a time.
pub(crate) const MAX_TEAMS: usize = 2048;
/// The most atomicity domains of a node: one for each GPU, and one for native atomics.
pub(crate) const MAX_DOMAINS: usize = MAX_LOCAL_PES + 1;
/// The slots of the queue from kernels to the proxy, and the most bytes of data that one request has.
pub(crate) const QUEUE_SLOTS: usize = 1 << 17;
pub(crate) const LONGEST_PAYLOAD: usize = 32 << 10;

macro_rules! shared {
    ($($(#[$doc:meta])* $name:ident, $size:literal { $($(#[$note:meta])* $field:ident: $ty:ty,)* })*) => {
        $(
            $(#[$doc])*
            #[repr(C)]
            pub(crate) struct $name { $($(#[$note])* pub(crate) $field: $ty,)* }
            const _: () = assert!(size_of::<$name>() == $size);
        )*

        /// C++ that compiles only if every field of every twin lies where it does here.
        #[cfg(test)]
        pub(crate) fn assertions() -> String {
            [$($(format!(
                "static_assert(OFFSET({0}, {1}) == {2} && sizeof({0}::{1}) == {3}, \"{0}::{1}\");\n",
                stringify!($name),
                stringify!($field),
                std::mem::offset_of!($name, $field),
                size_of::<$ty>(),
            ),)*)*]
            .concat()
        }
    };
}

shared! {
    /// One dimension of a strided transfer.
    #[derive(Clone, Copy, Default)]
    Stride, 24 { count: usize, to: isize, from: isize, }

    /// Where one block of an indexed transfer lies at either end.
    BlockOffsets, 16 { to: isize, from: isize, }

    /// Units `begin` to `end` of a copy or accumulate, counted block by block.
    TransferArgs, 464 {
        to: *mut u8,
        from: *const u8,
        /// Null, unless the transfer is indexed.
        offsets: *const BlockOffsets,
        begin: usize,
        end: usize,
        block: usize,
        rank: usize,
        aligned: usize,
        scale: [u64; 2],
        strides: [Stride; MAX_DIMS],
    }

    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    AtomicRequest, 32 {
        word: u64,
        value: u64,
        compare: u64,
        kind: u16,
        width: u16,
        primitive: u16,
        op: u16,
    }

    /// The old bits go to `old`, and then `sequence` to `completed`, unless those are null.
    AtomicArgs, 56 { request: AtomicRequest, old: *mut u8, completed: *mut u8, sequence: u64, }

    ReduceArgs, 2088 {
        size: usize,
        begin: usize,
        end: usize,
        /// The bitwise or of `begin` and all the pointers.
        addresses: usize,
        op: u32,
        extent: u32,
        sources: [*const u8; MAX_LOCAL_PES],
        destinations: [*mut u8; MAX_LOCAL_PES],
    }

    /// A write or a wait that a kernel does in a stream's place. `cmp` is -1 for a write.
    #[derive(Clone, Copy, Default)]
    WordOp, 24 { word: usize, value: u64, width: u32, cmp: i32, }

    WordOpsArgs, 776 { count: usize, ops: [WordOp; 32], }

    /// Pinned memory through which the host talks to the polling kernel. The two write to
    /// different cache lines.
    PollingMailbox, 152 {
        request: [AtomicU64; 8],
        padding: [u64; 8],
        reply: [AtomicU64; 2],
        status: AtomicU64,
    }

    PollingArgs, 16 { mailbox: *mut u8, first_sequence: u64, }

    /// Pinned memory that holds one request for whichever of the GPU's threads comes first.
    Inbox, 592 {
        /// The number of the latest request.
        posted: AtomicU64,
        /// The bytes that the transfer copies at a time, or zero for the atomic.
        unit: u64,
        /// Whether one thread must copy all blocks, in order.
        is_serial: u64,
        /// Whether a kernel has been launched to serve, and has not ended.
        has_kernel: AtomicU64,
        atomic: AtomicRequest,
        served: AtomicU64,
        old: u64,
        padding: [u64; 6],
        transfer: TransferArgs,
    }

    /// In device memory, where the GPU's atomics work.
    InboxLock, 16 {
        is_held: u64,
        served: u64,
    }

    InboxArgs, 16 {
        inbox: *mut u8,
        lock: *mut u8,
    }

    /// Pinned memory through which kernels hand requests to the proxy. The counters are tickets.
    ProxyQueue, 4227232 {
        freed: AtomicU64,
        completed: AtomicU64,
        padding: [u64; 6],
        /// The first word says whether a kernel has taken tickets since the host cleared it.
        is_used: [AtomicU64; 8],
        /// A payload runs on past the last slot, and does not wrap round.
        slots: [[AtomicU64; 4]; QUEUE_SLOTS + LONGEST_PAYLOAD / 32 + 1],
    }

    /// A GPU heap, as this PE's kernels see it.
    #[derive(Clone, Copy)]
    HeapRecord, 1176 {
        base: usize,
        size: usize,
        /// Bit 0: a read-modify-write must first claim its word. Bit 1: so must an atomic set.
        needs_claim: u64,
        /// What to add to an address in this PE's part to get that in each local PE's part.
        shifts: [usize; MAX_LOCAL_PES],
        /// The domain of this GPU's atomics on each local PE's part.
        domains: [u8; MAX_LOCAL_PES],
    }

    /// A member's line of [`ControlBlock::kernel_barriers`], and the count that it began at.
    #[derive(Clone, Copy)]
    TeamMember, 16 {
        counter: usize,
        start: u64,
    }

    TeamRecord, 48 {
        /// The handle that a C program has for the team, or zero.
        name: usize,
        /// The barriers that this PE's kernels have begun.
        barriers: u64,
        size: u32,
        rank: u32,
        slot: u32,
        /// How it runs collectives: not at all, by its members' counters, or through the proxy.
        route: u32,
        /// These lists follow the [`DeviceTable`]. They are null if that has no room for them.
        world_pes: *mut u8,
        members: *mut u8,
    }

    /// Each PE's record of the job in its device memory.
    DeviceTable, 364056 {
        /// The source of the copy that a module gets if the program loads it itself.
        state: JobState,
        team_count: usize,
        /// The first word counts the slots that kernels have taken in the [`ProxyQueue`].
        tickets: [u64; 16],
        /// Earlier values of that queue's counters, which spare a look across the bus.
        known_freed: u64,
        known_completed: u64,
        /// Whether a thread is reading one of those counters for the others.
        has_reader: u64,
        /// The groups of words for which a kernel has closed the pinned heap's gates.
        gates_closed: [u8; WORD_GROUPS],
        /// The claims that kernels have made, by heap, PE, group of words and kind.
        claimed: [[[[u8; 2]; WORD_GROUPS]; MAX_LOCAL_PES]; 2],
        teams: [TeamRecord; MAX_TEAMS],
    }

    /// Each PE's part of the pinned memory that the node shares.
    ControlBlock, 711232 {
        gate: AtomicGate,
        /// A kernel's mistake: its number plus one, and four details.
        mistake: [AtomicU64; 8],
        /// Who has applied atomics to this PE's words, by heap, group of words, domain and kind.
        claims: [[[[AtomicU8; 4]; MAX_DOMAINS]; WORD_GROUPS]; 2],
        /// By team. The first two words count barriers, and collectives may use the others.
        kernel_barriers: [[AtomicU64; 8]; MAX_TEAMS],
        /// By team, unless the node has these words in device memory.
        stream_barriers: [AtomicU64; MAX_TEAMS],
        /// The tag and the description of this PE's latest collectives on streams, by tag.
        calls: [[AtomicU8; 128]; 256],
    }

    /// What a kernel knows of its job. Each module has a copy in constant memory.
    JobState, 2936 {
        my_pe: u32,
        n_pes: u32,
        /// The node's first `consecutive` PEs have the numbers from `first_pe` on.
        first_pe: u32,
        consecutive: u32,
        /// Zero if the node has too many.
        local_pes: u32,
        domain_count: u32,
        table: *mut u8,
        /// The first local PE's control block, and this PE's.
        blocks: *mut u8,
        own_block: *mut u8,
        /// These three are null in a job on one node.
        proxy: *mut u8,
        inbox: *mut u8,
        inbox_lock: *mut u8,
        world_pes: [u32; MAX_LOCAL_PES],
        /// The device heap, and the pinned one.
        heaps: [HeapRecord; 2],
    }
}

/// An array of `values`, filled up with zeroes.
pub(crate) fn padded<T: Default, const N: usize>(values: impl IntoIterator<Item = T>) -> [T; N] {
    let mut values = values.into_iter();
    std::array::from_fn(|_| values.next().unwrap_or_default())
}
