//! The proxy: a thread that issues what kernels and streams want of other nodes, as the host's own calls are.
//!
//! It starts with the GPUs of a job on several nodes. It never waits for another PE's program, so whatever
//! a kernel hands over is carried out. [`thread`] is its loop, and [`kernels`] and [`streams`] issue the two
//! kinds of work. A collective does wait for the other members, so each runs on a further thread: see
//! [`collectives`].

mod collectives;
mod kernels;
mod streams;
mod thread;

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

pub(super) use collectives::ProxiedCall;
pub(super) use streams::{StreamOperation, StreamWork};

use crate::backend::gpu::{KernelQueue, LocalGpu, Peers, StreamQueue};
use crate::base::{Result, lock};
use crate::runtime::{Awaited, GpuProxy, Job, Wait};
use crate::team::TeamState;

pub(super) struct Proxy {
    peers: Arc<Peers>,
    kernels: KernelQueue,
    pub(super) streams: StreamQueue<StreamWork>,
    /// The ticket up to which some thread of the host waits for the kernels' requests.
    wanted: AtomicU64,
    is_serving: AtomicBool,
    is_stopped: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// Has a job on several nodes start its proxy if it ever uses a GPU.
pub(crate) fn prepare_proxy(world: &Arc<TeamState>) {
    let (job, world) = (world.job(), Arc::downgrade(world));
    let start = move |peers: &Arc<Peers>| -> Result<Arc<dyn GpuProxy>> {
        let (kernels, streams) = (KernelQueue::new(peers)?, StreamQueue::new(peers)?);
        let (wanted, is_serving, is_stopped, thread) = Default::default();
        let proxy = Arc::new(Proxy {
            peers: peers.clone(),
            kernels,
            streams,
            wanted,
            is_serving,
            is_stopped,
            thread,
        });
        let (own, world) = (proxy.clone(), world.upgrade().expect("the world is opening its GPUs"));
        *lock(&proxy.thread) =
            Some(thread::spawn("symheap-proxy", world.job().clone(), move || {
                thread::run(&own, &world)
            })?);
        Ok(proxy)
    };
    if LocalGpu::IS_BUILT && job.network.is_some() {
        job.node.start_gpu_proxy.get_or_init(|| Box::new(start));
    }
}

impl Proxy {
    pub(super) fn of(job: &Job) -> Option<&Self> {
        (&**job.node.gpu_proxy.get()? as &dyn Any).downcast_ref()
    }
}

impl GpuProxy for Proxy {
    fn complete(&self, job: &Job) {
        if self.is_stopped.load(Relaxed) || job.node.is_forked() {
            return;
        }
        let end = job.node.expect(self.kernels.end());
        if self.kernels.completed() < end {
            self.wanted.fetch_max(end, Relaxed);
            lock(&self.thread).as_ref().inspect(|thread| thread.thread().unpark());
            let describe = || "a quiet for its kernels' operations on other nodes".into();
            job.wait(Wait { awaited: Awaited::Anyone, describe: &describe }, || {
                self.kernels.completed() >= end
            });
        }
    }

    fn is_serving(&self) -> bool {
        self.is_serving.load(Relaxed)
    }

    fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
        let thread = lock(&self.thread).take();
        _ = thread.map(|thread| (thread.thread().unpark(), thread.join()));
        self.streams.clear();
    }
}
