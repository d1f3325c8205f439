//! What front ends do with a GPU: operations on streams, and the program's own kernels.
//!
//! This is the glue between jobs and teams and the GPU back end, which knows neither. It checks
//! each call, turns its addresses into the GPU's, and reports what the back end returns.

mod module;
mod proxy;
mod stream;
mod stream_collective;

pub use module::{Function, LoadedModule};
pub(crate) use proxy::prepare_proxy;
pub use stream::CheckedStream;

pub use crate::backend::gpu::{
    FindState, GraphExec, HEADERS, LaunchShape, PinnedBuffer, add_kernels, compile_for,
    remove_kernels,
};
use crate::base::{AllGatherExt, Checked, ErrorKind, HeapKind, Result, error};
use crate::collective::{CollectiveKind, Task};
use crate::runtime::Job;
use crate::team::TeamState;

/// Collective over the `world`. Readies the job for streams and kernels.
#[track_caller]
pub fn open(world: &TeamState, call: &'static str) -> Checked<Result<()>> {
    let task = Task::begin(world, call, CollectiveKind::OpenGpu.with(0))?;
    Ok(world.job().node.connect_gpus(&task).and_then(|peers| task.agree(peers.gpu.load_kernels())))
}

/// [`open`], but a job in which no PE has a GPU goes without. Otherwise it gives the job's chosen
/// heap or, failing that, one that both the host and kernels can address.
#[track_caller]
pub fn open_any(world: &TeamState, call: &'static str) -> Checked<Result<Option<HeapKind>>> {
    Ok(choose_heap(&Task::begin(world, call, CollectiveKind::OpenGpu.with(0))?, world.job()))
}

fn choose_heap(task: &Task, job: &Job) -> Result<Option<HeapKind>> {
    let node = &job.node;
    let on_all = |holds: bool| !task.gather(u8::from(holds)).contains(&0);
    if on_all(node.open_gpu().is_err_and(|error| error.kind() == ErrorKind::Gpu)) {
        return Ok(None);
    }
    let peers = node.connect_gpus(task)?;
    // The program may have loaded more kernels since the GPUs were connected.
    task.agree(peers.gpu.load_kernels().and_then(|()| peers.publish(None)))?;
    let has_large_bar = on_all(peers.gpu.has_large_bar());
    let can_pin = on_all(peers.shares_addresses() || !peers.has_linked_kernels());
    match job.chosen_heap() {
        None if has_large_bar => Ok(Some(HeapKind::Device)),
        None if can_pin => Ok(Some(HeapKind::Pinned)),
        None => Err(error!(
            Gpu,
            "no heap has the same addresses on the host and in kernels: enable a large BAR, or \
                 set SYMHEAP_HEAP=device if the host only passes pointers on"
        )),
        chosen => Ok(chosen),
    }
}
