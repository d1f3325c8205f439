//! The symbols of `armci.h`, `armcix.h` and `message.h`. Each is one call into the other modules.

use super::calls::handle::RequestHandle;
use std::ffi::{c_char, c_int, c_long, c_longlong, c_ulong, c_void};
use std::sync::atomic::{Ordering::SeqCst, fence};

use mpi::ffi::MPI_Comm;
use symheap_core::memory::Action;
use symheap_core::ops::{self, Context};

use super::argument::give;
use super::calls::collective::ScopedCollective;
use super::calls::domain::{self, Domains};
use super::calls::transfer::{self, OneSidedCall};
use super::calls::vector::Segments;
use super::calls::{atomic, local_buffer, message, setup};
use super::objects::allocation::Allocations;
use super::objects::group::{GroupHandle, Groups};
use super::objects::mutex::Mutexes;
use super::objects::topology::ArmciScope;
use super::state::Armci;
use crate::base::library::OrFail;

type Ptr = *mut c_void;
type Ints = *mut c_int;
type Text = *mut c_char;
type Grp = *mut GroupHandle;
type Hdl = *mut RequestHandle;

const ALL: c_int = ArmciScope::Group as c_int;
const NODE: c_int = ArmciScope::Node as c_int;
const SMP: c_int = 0;

/// ARMCI's status, which is always zero: a call that fails ends the job.
#[repr(transparent)]
struct Done(c_int);

impl From<()> for Done {
    fn from((): ()) -> Self {
        Self(0)
    }
}

/// Exports each function under its name, and again behind `$prefix` for profilers, which replace the
/// first. In a body, `CALL` is the name.
macro_rules! export {
    ($prefix:literal $(fn $name:ident $parameters:tt $(-> $result:ty)? = $body:expr;)*) => {$(
        export!(@one stringify!($name), $name $parameters $(-> $result)? = $body);
        export!(@one concat!($prefix, stringify!($name)), $name $parameters $(-> $result)? = $body);
    )*};
    (@one $symbol:expr, $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)? = $body:expr) => {
        #[allow(unused, clippy::useless_conversion, clippy::unit_arg, reason = "one form serves all bodies")]
        const _: () = {
            const CALL: &str = stringify!($name);
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn function($($parameter: $type),*) $(-> $result)? {
                // SAFETY: the program keeps to the headers' terms, which are those of the callees.
                unsafe { $body }.into()
            }
        };
    };
}

fn context(call: &str) -> &'static Context {
    Armci::get(call).context()
}

fn allocations(call: &str) -> &'static Allocations {
    &Armci::get(call).allocations
}

fn mutexes(call: &str) -> &'static Mutexes {
    &Armci::get(call).mutexes
}

fn groups(call: &str) -> &'static Groups {
    &Armci::get(call).groups
}

fn world(call: &'static str, scope: c_int) -> ScopedCollective<'static> {
    ScopedCollective::on(call, groups(call).world(), scope)
}

export! { "P"
    fn ARMCI_Init() -> Done = setup::init(CALL, None);
    fn ARMCI_Init_args(argc: Ints, argv: *mut *mut Text) -> Done = setup::init(CALL, None);
    fn ARMCI_Init_thread(level: c_int) -> Done = setup::init(CALL, None);
    fn ARMCI_Init_thread_comm(level: c_int, ranks: MPI_Comm) -> Done =
        setup::init(CALL, Some(ranks));
    fn ARMCI_Init_mpi_comm(ranks: MPI_Comm) -> c_int = setup::init_if_member(CALL, ranks);
    fn ARMCI_Initialized() -> c_int = Armci::current().is_some();
    fn ARMCI_Finalize() -> Done = setup::finalize(CALL);
    fn ARMCI_Cleanup() = ();
    fn ARMCI_Error(message: Text, code: c_int) = setup::abort(CALL, message, code);

    fn ARMCI_Malloc(all: *mut Ptr, bytes: c_long) -> Done =
        allocations(CALL).allocate(CALL, Armci::get(CALL).world(), all, bytes);
    fn ARMCI_Malloc_memdev(all: *mut Ptr, bytes: c_long, device: Text) -> Done =
        allocations(CALL).allocate(CALL, Armci::get(CALL).world(), all, bytes);
    fn ARMCI_Malloc_group(all: *mut Ptr, bytes: c_long, group: Grp) -> Done =
        allocations(CALL).allocate(CALL, &groups(CALL).behind(CALL, group).team, all, bytes);
    fn ARMCI_Malloc_group_memdev(all: *mut Ptr, bytes: c_long, group: Grp, device: Text) -> Done =
        allocations(CALL).allocate(CALL, &groups(CALL).behind(CALL, group).team, all, bytes);
    fn ARMCI_Free(own: Ptr) -> Done = allocations(CALL).free(CALL, Armci::get(CALL).world(), own);
    fn ARMCI_Free_memdev(own: Ptr) -> Done =
        allocations(CALL).free(CALL, Armci::get(CALL).world(), own);
    fn ARMCI_Free_group(own: Ptr, group: Grp) -> Done =
        allocations(CALL).free(CALL, &groups(CALL).behind(CALL, group).team, own);
    fn ARMCI_Malloc_local(bytes: c_long) -> Ptr = local_buffer::allocate(CALL, bytes);
    fn ARMCI_Free_local(buffer: Ptr) -> Done = local_buffer::free(CALL, buffer);
    fn ARMCI_Uses_shm() -> c_int = true;
    fn ARMCI_Uses_shm_grp(group: Grp) -> c_int = true;
    fn ARMCI_Set_shm_limit(bytes: c_ulong) = ();

    fn ARMCI_Put(src: Ptr, dst: Ptr, bytes: c_int, rank: c_int) -> Done =
        OneSidedCall::put(CALL, rank).run(src, dst, bytes);
    fn ARMCI_Get(src: Ptr, dst: Ptr, bytes: c_int, rank: c_int) -> Done =
        OneSidedCall::get(CALL, rank).run(src, dst, bytes);
    fn ARMCI_Acc(
        datatype: c_int, scale: Ptr, src: Ptr, dst: Ptr, bytes: c_int, rank: c_int
    ) -> Done =
        OneSidedCall::accumulate(CALL, datatype, scale, rank).run(src, dst, bytes);
    fn ARMCI_NbPut(src: Ptr, dst: Ptr, bytes: c_int, rank: c_int, handle: Hdl) -> Done =
        OneSidedCall::put(CALL, rank).deferred(handle).run(src, dst, bytes);
    fn ARMCI_NbGet(src: Ptr, dst: Ptr, bytes: c_int, rank: c_int, handle: Hdl) -> Done =
        OneSidedCall::get(CALL, rank).deferred(handle).run(src, dst, bytes);
    fn ARMCI_NbAcc(
        datatype: c_int, scale: Ptr, src: Ptr, dst: Ptr, bytes: c_int, rank: c_int, handle: Hdl
    ) -> Done =
        OneSidedCall::accumulate(CALL, datatype, scale, rank).deferred(handle).run(src, dst, bytes);
    fn ARMCI_Put_flag(
        src: Ptr, dst: Ptr, bytes: c_int, flag: Ints, value: c_int, rank: c_int
    ) -> Done =
        OneSidedCall::put(CALL, rank).then_flag(|put| put.run(src, dst, bytes), flag, value);

    fn ARMCI_PutS(
        src: Ptr, src_strides: Ints, dst: Ptr, dst_strides: Ints, counts: Ints, levels: c_int,
        rank: c_int
    ) -> Done =
        OneSidedCall::put(CALL, rank).strided((src, src_strides), (dst, dst_strides), counts, levels);
    fn ARMCI_GetS(
        src: Ptr, src_strides: Ints, dst: Ptr, dst_strides: Ints, counts: Ints, levels: c_int,
        rank: c_int
    ) -> Done =
        OneSidedCall::get(CALL, rank).strided((src, src_strides), (dst, dst_strides), counts, levels);
    fn ARMCI_AccS(
        datatype: c_int, scale: Ptr, src: Ptr, src_strides: Ints, dst: Ptr, dst_strides: Ints,
        counts: Ints, levels: c_int, rank: c_int
    ) -> Done =
        OneSidedCall::accumulate(CALL, datatype, scale, rank)
            .strided((src, src_strides), (dst, dst_strides), counts, levels);
    fn ARMCI_NbPutS(
        src: Ptr, src_strides: Ints, dst: Ptr, dst_strides: Ints, counts: Ints, levels: c_int,
        rank: c_int, handle: Hdl
    ) -> Done =
        OneSidedCall::put(CALL, rank).deferred(handle)
            .strided((src, src_strides), (dst, dst_strides), counts, levels);
    fn ARMCI_NbGetS(
        src: Ptr, src_strides: Ints, dst: Ptr, dst_strides: Ints, counts: Ints, levels: c_int,
        rank: c_int, handle: Hdl
    ) -> Done =
        OneSidedCall::get(CALL, rank).deferred(handle)
            .strided((src, src_strides), (dst, dst_strides), counts, levels);
    fn ARMCI_NbAccS(
        datatype: c_int, scale: Ptr, src: Ptr, src_strides: Ints, dst: Ptr, dst_strides: Ints,
        counts: Ints, levels: c_int, rank: c_int, handle: Hdl
    ) -> Done =
        OneSidedCall::accumulate(CALL, datatype, scale, rank).deferred(handle)
            .strided((src, src_strides), (dst, dst_strides), counts, levels);
    fn ARMCI_PutS_flag(
        src: Ptr, src_strides: Ints, dst: Ptr, dst_strides: Ints, counts: Ints, levels: c_int,
        flag: Ints, value: c_int, rank: c_int
    ) -> Done =
        OneSidedCall::put(CALL, rank)
            .then_flag(|put| put.strided((src, src_strides), (dst, dst_strides), counts, levels), flag, value);

    fn ARMCI_PutV(lists: *mut Segments, count: c_int, rank: c_int) -> Done =
        OneSidedCall::put(CALL, rank).vector(lists, count);
    fn ARMCI_GetV(lists: *mut Segments, count: c_int, rank: c_int) -> Done =
        OneSidedCall::get(CALL, rank).vector(lists, count);
    fn ARMCI_AccV(
        datatype: c_int, scale: Ptr, lists: *mut Segments, count: c_int, rank: c_int
    ) -> Done =
        OneSidedCall::accumulate(CALL, datatype, scale, rank).vector(lists, count);
    fn ARMCI_NbPutV(lists: *mut Segments, count: c_int, rank: c_int, handle: Hdl) -> Done =
        OneSidedCall::put(CALL, rank).deferred(handle).vector(lists, count);
    fn ARMCI_NbGetV(lists: *mut Segments, count: c_int, rank: c_int, handle: Hdl) -> Done =
        OneSidedCall::get(CALL, rank).deferred(handle).vector(lists, count);
    fn ARMCI_NbAccV(
        datatype: c_int, scale: Ptr, lists: *mut Segments, count: c_int, rank: c_int, handle: Hdl
    ) -> Done =
        OneSidedCall::accumulate(CALL, datatype, scale, rank).deferred(handle).vector(lists, count);

    fn ARMCI_PutValueInt(value: c_int, dst: Ptr, rank: c_int) -> Done =
        OneSidedCall::put(CALL, rank).store(value, dst);
    fn ARMCI_PutValueLong(value: c_long, dst: Ptr, rank: c_int) -> Done =
        OneSidedCall::put(CALL, rank).store(value, dst);
    fn ARMCI_PutValueFloat(value: f32, dst: Ptr, rank: c_int) -> Done =
        OneSidedCall::put(CALL, rank).store(value, dst);
    fn ARMCI_PutValueDouble(value: f64, dst: Ptr, rank: c_int) -> Done =
        OneSidedCall::put(CALL, rank).store(value, dst);
    fn ARMCI_NbPutValueInt(value: c_int, dst: Ptr, rank: c_int, handle: Hdl) -> Done =
        OneSidedCall::put(CALL, rank).deferred(handle).store(value, dst);
    fn ARMCI_NbPutValueLong(value: c_long, dst: Ptr, rank: c_int, handle: Hdl) -> Done =
        OneSidedCall::put(CALL, rank).deferred(handle).store(value, dst);
    fn ARMCI_NbPutValueFloat(value: f32, dst: Ptr, rank: c_int, handle: Hdl) -> Done =
        OneSidedCall::put(CALL, rank).deferred(handle).store(value, dst);
    fn ARMCI_NbPutValueDouble(value: f64, dst: Ptr, rank: c_int, handle: Hdl) -> Done =
        OneSidedCall::put(CALL, rank).deferred(handle).store(value, dst);
    fn ARMCI_GetValueInt(src: Ptr, rank: c_int) -> c_int =
        OneSidedCall::get(CALL, rank).load::<c_int>(src);
    fn ARMCI_GetValueLong(src: Ptr, rank: c_int) -> c_long =
        OneSidedCall::get(CALL, rank).load::<c_long>(src);
    fn ARMCI_GetValueFloat(src: Ptr, rank: c_int) -> f32 =
        OneSidedCall::get(CALL, rank).load::<f32>(src);
    fn ARMCI_GetValueDouble(src: Ptr, rank: c_int) -> f64 =
        OneSidedCall::get(CALL, rank).load::<f64>(src);
    fn ARMCI_Rmw(operation: c_int, local: Ptr, remote: Ptr, increment: c_int, rank: c_int) -> Done =
        atomic::read_modify_write(CALL, operation, local, remote, increment, rank);
    fn ARMCI_Copy(src: Ptr, dst: Ptr, bytes: c_int) = transfer::copy(CALL, src, dst, bytes);

    fn ARMCI_INIT_HANDLE(handle: Hdl) = give(CALL, handle, RequestHandle::NEW);
    fn ARMCI_SET_AGGREGATE_HANDLE(handle: Hdl) = ();
    fn ARMCI_UNSET_AGGREGATE_HANDLE(handle: Hdl) = RequestHandle::wait(CALL, handle);
    fn ARMCI_Wait(handle: Hdl) -> Done = RequestHandle::wait(CALL, handle);
    fn ARMCI_Test(handle: Hdl) -> c_int = RequestHandle::is_busy(CALL, handle);
    fn ARMCI_WaitProc(rank: c_int) -> Done =
        context(CALL).quiet_pe(CALL, rank as usize).or_fail();
    fn ARMCI_WaitAll() -> Done = context(CALL).quiet(CALL);
    fn ARMCI_Fence(rank: c_int) = context(CALL).quiet_pe(CALL, rank as usize).or_fail();
    fn ARMCI_AllFence() = context(CALL).quiet(CALL);
    fn ARMCI_Barrier() = ops::barrier(Armci::get(CALL).world(), CALL).or_fail();
    // Both pair with the fences and barriers of the ranks that use the same memory.
    fn ARMCI_Access_begin(own: Ptr) = fence(SeqCst);
    fn ARMCI_Access_end(own: Ptr) = fence(SeqCst);
    fn ARMCIX_Progress() = context(CALL).job().relax(CALL);

    fn ARMCI_Create_mutexes(count: c_int) -> Done = mutexes(CALL).create_plain(CALL, Armci::get(CALL).world(), count);
    fn ARMCI_Destroy_mutexes() -> Done = mutexes(CALL).destroy_plain(CALL);
    fn ARMCI_Lock(index: c_int, host: c_int) =
        mutexes(CALL).plain(CALL).mutex(CALL, context(CALL), index, host).acquire().or_fail();
    fn ARMCI_Unlock(index: c_int, host: c_int) =
        mutexes(CALL).plain(CALL).mutex(CALL, context(CALL), index, host).release().or_fail();
    fn ARMCIX_Create_mutexes_hdl(count: c_int, group: Grp) -> usize =
        mutexes(CALL).create(CALL, &groups(CALL).behind(CALL, group).team, count);
    fn ARMCIX_Destroy_mutexes_hdl(set: usize) -> Done = mutexes(CALL).destroy(CALL, set);
    fn ARMCIX_Lock_hdl(set: usize, index: c_int, host: c_int) =
        mutexes(CALL).set(CALL, set).mutex(CALL, context(CALL), index, host).acquire().or_fail();
    fn ARMCIX_Trylock_hdl(set: usize, index: c_int, host: c_int) -> c_int =
        !mutexes(CALL).set(CALL, set).mutex(CALL, context(CALL), index, host).try_acquire().or_fail();
    fn ARMCIX_Unlock_hdl(set: usize, index: c_int, host: c_int) =
        mutexes(CALL).set(CALL, set).mutex(CALL, context(CALL), index, host).release().or_fail();

    fn ARMCI_Group_create(size: c_int, ranks: Ints, new: Grp) =
        give(CALL, new, groups(CALL).create(CALL, context(CALL), groups(CALL).default_handle(), ranks, size));
    fn ARMCI_Group_create_child(size: c_int, ranks: Ints, new: Grp, parent: Grp) =
        give(CALL, new, groups(CALL).create(CALL, context(CALL), groups(CALL).read(CALL, parent), ranks, size));
    fn ARMCIX_Group_split(parent: Grp, color: c_int, key: c_int, new: Grp) -> Done =
        give(CALL, new, groups(CALL).split(CALL, groups(CALL).read(CALL, parent), color, key));
    fn ARMCIX_Group_dup(parent: Grp, new: Grp) -> Done =
        give(CALL, new, groups(CALL).split(CALL, groups(CALL).read(CALL, parent), 0, 0));
    fn ARMCI_Group_free(group: Grp) = groups(CALL).free(CALL, group);
    fn ARMCI_Group_rank(group: Grp, rank: Ints) -> c_int =
        { give(CALL, rank, groups(CALL).read(CALL, group).rank); *rank < 0 };
    fn ARMCI_Group_size(group: Grp, size: Ints) =
        give(CALL, size, groups(CALL).read(CALL, group).size);
    fn ARMCI_Group_set_default(group: Grp) =
        groups(CALL).set_default(CALL, groups(CALL).read(CALL, group));
    fn ARMCI_Group_get_default(group: Grp) = give(CALL, group, groups(CALL).default_handle());
    fn ARMCI_Group_get_world(group: Grp) = give(CALL, group, groups(CALL).world_handle());
    fn ARMCI_Absolute_id(group: Grp, rank: c_int) -> c_int =
        groups(CALL).behind(CALL, group).team.check_pe(CALL, "of", rank as usize).or_fail() as c_int;
    fn ARMCI_Same_node(rank: c_int) -> c_int = Domains::of(CALL, SMP).is_neighbour(rank);
}

export! { "p"
    fn armci_write_strided(strided: Ptr, levels: c_int, strides: Ints, counts: Ints, packed: Ptr) =
        transfer::repack(CALL, Action::Get, (strided, strides), counts, levels, packed);
    fn armci_read_strided(strided: Ptr, levels: c_int, strides: Ints, counts: Ints, packed: Ptr) =
        transfer::repack(CALL, Action::Put, (strided, strides), counts, levels, packed);

    fn armci_domain_count(kind: c_int) -> c_int = Domains::of(CALL, kind).count();
    fn armci_domain_my_id(kind: c_int) -> c_int = Domains::of(CALL, kind).own();
    fn armci_domain_id(kind: c_int, rank: c_int) -> c_int = Domains::of(CALL, kind).of_rank(rank);
    fn armci_domain_same_id(kind: c_int, rank: c_int) -> c_int =
        Domains::of(CALL, kind).is_neighbour(rank);
    fn armci_domain_nprocs(kind: c_int, node: c_int) -> c_int =
        Domains::of(CALL, kind).ranks(node).len() as c_int;
    fn armci_domain_glob_proc_id(kind: c_int, node: c_int, index: c_int) -> c_int =
        Domains::of(CALL, kind).rank_at(node, index);

    fn armci_msg_me() -> c_int = setup::place(CALL).0;
    fn armci_msg_nproc() -> c_int = setup::place(CALL).1;
    fn armci_msg_abort(code: c_int) = setup::abort(CALL, std::ptr::null(), code);
    fn armci_timer() -> f64 = setup::seconds();
    fn armci_msg_snd(tag: c_int, buffer: Ptr, bytes: c_int, to: c_int) =
        message::send(CALL, tag, buffer, bytes, to);
    fn armci_msg_rcv(tag: c_int, buffer: Ptr, room: c_int, received: Ints, from: c_int) =
        _ = message::receive(CALL, tag, (buffer, room), received, Some(from));
    fn armci_msg_rcvany(tag: c_int, buffer: Ptr, room: c_int, received: Ints) -> c_int =
        message::receive(CALL, tag, (buffer, room), received, None);
    fn armci_msg_bintree(scope: c_int, root: Ints, up: Ints, left: Ints, right: Ints) =
        domain::tree(CALL, scope, [root, up, left, right]);

    fn armci_msg_barrier() = ops::barrier(Armci::get(CALL).world(), CALL).or_fail();
    fn armci_msg_group_barrier(group: Grp) = ops::barrier(&groups(CALL).behind(CALL, group).team, CALL).or_fail();
    fn armci_msg_bcast(buffer: Ptr, bytes: c_int, root: c_int) =
        world(CALL, ALL).broadcast(buffer, bytes, Some(root));
    fn armci_msg_brdcst(buffer: Ptr, bytes: c_int, root: c_int) =
        world(CALL, ALL).broadcast(buffer, bytes, Some(root));
    fn armci_msg_bcast_scope(scope: c_int, buffer: Ptr, bytes: c_int, root: c_int) =
        world(CALL, scope).broadcast(buffer, bytes, Some(root));
    fn armci_msg_group_bcast_scope(
        scope: c_int, buffer: Ptr, bytes: c_int, root: c_int, group: Grp
    ) =
        ScopedCollective::on(CALL, &groups(CALL).behind(CALL, group), scope)
            .broadcast(buffer, bytes, Some(root));
    fn armci_msg_clus_brdcst(buffer: Ptr, bytes: c_int) =
        world(CALL, NODE).broadcast(buffer, bytes, None);
    fn armci_grp_clus_brdcst(buffer: Ptr, bytes: c_int, root: c_int, members: c_int, group: Grp) =
        ScopedCollective::on(CALL, &groups(CALL).behind(CALL, group), NODE)
            .broadcast(buffer, bytes, Some(root));
    fn armci_exchange_address(addresses: *mut Ptr, count: c_int) =
        world(CALL, ALL).exchange(addresses, count);
    fn armci_exchange_address_grp(addresses: *mut Ptr, count: c_int, group: Grp) =
        ScopedCollective::on(CALL, &groups(CALL).behind(CALL, group), ALL).exchange(addresses, count);
    fn armci_msg_sel(
        record: Ptr, bytes: c_int, operator: Text, datatype: c_int, contributes: c_int
    ) =
        world(CALL, ALL).select_as(datatype, (record, bytes), operator, contributes);
    fn armci_msg_sel_scope(
        scope: c_int, record: Ptr, bytes: c_int, operator: Text, datatype: c_int, contributes: c_int
    ) =
        world(CALL, scope).select_as(datatype, (record, bytes), operator, contributes);

    fn armci_msg_reduce(values: Ptr, count: c_int, operator: Text, datatype: c_int) =
        world(CALL, ALL).reduce_as(datatype, values, count, operator);
    fn armci_msg_reduce_scope(
        scope: c_int, values: Ptr, count: c_int, operator: Text, datatype: c_int
    ) =
        world(CALL, scope).reduce_as(datatype, values, count, operator);
    fn armci_msg_gop_scope(
        scope: c_int, values: Ptr, count: c_int, operator: Text, datatype: c_int
    ) =
        world(CALL, scope).reduce_as(datatype, values, count, operator);
    fn armci_msg_group_gop_scope(
        scope: c_int, values: Ptr, count: c_int, operator: Text, datatype: c_int, group: Grp
    ) =
        ScopedCollective::on(CALL, &groups(CALL).behind(CALL, group), scope)
            .reduce_as(datatype, values, count, operator);
}

/// The reductions of one type: over all ranks, over this node's, and over a group's.
macro_rules! export_reductions {
    ($($number:ty: $all:ident, $node:ident, $group:ident;)*) => {$(
        export! { "p"
            fn $all(values: *mut $number, count: c_int, operator: Text) =
                world(CALL, ALL).reduce(values, count, operator);
            fn $node(values: *mut $number, count: c_int, operator: Text) =
                world(CALL, NODE).reduce(values, count, operator);
            fn $group(values: *mut $number, count: c_int, operator: Text, group: Grp) =
                ScopedCollective::on(CALL, &groups(CALL).behind(CALL, group), ALL)
                    .reduce(values, count, operator);
        }
    )*};
}

export_reductions! {
    c_int: armci_msg_igop, armci_msg_clus_igop, armci_msg_group_igop;
    c_long: armci_msg_lgop, armci_msg_clus_lgop, armci_msg_group_lgop;
    c_longlong: armci_msg_llgop, armci_msg_clus_llgop, armci_msg_group_llgop;
    f32: armci_msg_fgop, armci_msg_clus_fgop, armci_msg_group_fgop;
    f64: armci_msg_dgop, armci_msg_clus_dgop, armci_msg_group_dgop;
}
