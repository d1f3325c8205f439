//! From a process to a PE: settings, the launcher, shared memory, the first teams.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};

use super::link;
use crate::backend::gpu::LocalGpu;
use crate::backend::network::{CompletionGroup, Network, Provider};
use crate::base::{
    AllGatherExt, HeapKind, Result, Settings, digest, error, reserve_standard_streams, settings,
    system,
};
use crate::heap::{Heaps, unavailable};
use crate::memory::{
    Placement, SegmentId, host_segment, host_segment_len, share_file, statics_segment,
};
use crate::node::{Node, SpinPolicy, Stage, StatusTable};
use crate::ops::gpu;
use crate::runtime::{
    Bootstrap, DebugInfo, InstrumentChoice, Instruments, Job, JobClock, Language, LocalNode, Pool,
    rings_size,
};
use crate::team::TeamState;

/// Room in the scratch segment beyond a heap's worth of staged data.
const SCRATCH_RESERVE: usize = 64 << 20;

/// What the program asks of its job. These win over the environment.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// PEs to start on this machine, or to expect of a launcher.
    pub pes: Option<usize>,
    /// Where allocations lie unless they choose.
    pub heap: Option<HeapKind>,
    /// Bytes in each heap of each PE.
    pub heap_size: Option<usize>,
    /// The program's language.
    pub language: Language,
    /// How to find its source lines, unless it is in Rust.
    pub debug_info: Option<&'static dyn DebugInfo>,
    /// A long wait asks this now and then, on its own thread. If it holds, a wait for the program's own
    /// word or stream returns early, and any other ends the job.
    pub is_interrupted: Option<fn() -> bool>,
    /// Whether to check for races.
    pub check: Option<bool>,
    /// A digest of the spec that the typed layer was built from. It must be equal on all PEs.
    pub spec: u64,
}

/// A job that has just started.
pub struct Started {
    /// All PEs.
    pub world: Arc<TeamState>,
    /// The PEs of this node.
    pub node: Arc<TeamState>,
    /// The symmetric heaps.
    pub heaps: Arc<Heaps>,
}

/// What [`start`] made of this process.
pub enum Start {
    /// A PE of a running job.
    Joined(Started),
    /// The supervisor of a test, under libtest, whose PEs have all succeeded. Any other supervisor
    /// exits with its job's status.
    TestPassed,
}

/// Joins the job that this process was launched into, or launches one.
pub fn start(options: &Options) -> Result<Start> {
    reserve_standard_streams();
    let threads = system::threads();
    let settings = options.resolve()?;
    let Some(bootstrap) = super::launch(settings.pes, options.language)? else {
        return Ok(Start::TestPassed);
    };
    join_with(options, settings, bootstrap, threads).map(Start::Joined)
}

/// Forms a job of the processes that `bootstrap` connects.
pub(super) fn join(options: &Options, bootstrap: Box<dyn Bootstrap>) -> Result<Started> {
    let settings = bootstrap.agree(options.resolve())?;
    join_with(options, settings, bootstrap, system::threads())
}

impl Options {
    pub(super) fn resolve(&self) -> Result<Settings> {
        let mut settings = Settings::from_environment()?;
        if let Some(size) = self.heap_size {
            let invalid = |must| error!(Invalid, "the heap size is {size}, but it must be {must}");
            settings.heap_size = Some(settings::check_heap_size(size).map_err(invalid)?);
        }
        settings.link.map(link::check_built).transpose()?;
        settings.check = self.check.unwrap_or(settings.check);
        settings.pes = self.pes.or(settings.pes);
        settings.heap = self.heap.or(settings.heap);
        if let Some(kind @ (HeapKind::Pinned | HeapKind::Device)) = settings.heap {
            LocalGpu::check_built().map_err(|error| unavailable(kind, &error))?;
        }
        Ok(settings)
    }
}

/// What each PE tells all others at start-up.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PeInfo {
    build: u64,
    node: u64,
    memory: usize,
    address_space: usize,
    file_size: usize,
    /// One more than the size asked for, or zero.
    heap_size: u64,
    /// One more than the kind asked for, or zero.
    heap: u64,
    /// The same for the link.
    link: u64,
    /// The processors that it may run on, as a bit set.
    cpus: [u64; 16],
}

impl PeInfo {
    /// This PE's share of the node's memory, or less if the segments of the node's `pes` would not
    /// fit its limits. Half of the address space is left to the program.
    fn default_heap_size(&self, pes: usize) -> usize {
        let fits = |size: usize| {
            let file = |size| host_segment_len(size, pes);
            let scratch = file(size + SCRATCH_RESERVE);
            scratch <= self.file_size && 2 * file(size) + scratch <= self.address_space / 2
        };
        let smaller = |&size: &usize| (size > 1 << 20).then(|| size - size / 16);
        let sizes = std::iter::successors(Some(self.memory / pes), smaller);
        sizes.reduce(|size, next| if fits(size) { size } else { next }).unwrap_or_default()
    }
}

fn join_with(
    options: &Options,
    settings: Settings,
    bootstrap: Box<dyn Bootstrap>,
    threads_before: usize,
) -> Result<Started> {
    let (mut placement, spin, default_size) = compare_pes(options, &settings, &*bootstrap)?;
    let choice = choose_instruments(&settings, &*bootstrap);
    placement.is_watched = choice.any();
    let clock = choice.any().then(|| JobClock::agree(&*bootstrap, &placement));
    let status_table = match bootstrap.status_table() {
        Some(status_table) => status_table,
        None => {
            let file = || StatusTable::file(placement.local_pes().len());
            share_file(&*bootstrap, &placement, file, StatusTable::map)?
        }
    };
    let node =
        Arc::new(LocalNode::new(Node::new(placement, status_table, spin, bootstrap.abort())));

    let size = settings.heap_size.unwrap_or(default_size);
    let segment = |id, size| {
        let segment = host_segment(&*bootstrap, &node.placement, id, size)?;
        Ok(node.add(segment).clone())
    };
    segment(SegmentId::Host, size)?;
    let arena = segment(SegmentId::Arena, size)?;
    let arena = Pool::new(arena.clone(), arena.segment.size);
    let pooled = (size + SCRATCH_RESERVE).next_multiple_of(rustix::param::page_size());
    let rings = if choice.any() { rings_size(node.placement.n_pes()) } else { 0 };
    let scratch = Pool::new(segment(SegmentId::Scratch, pooled + rings)?, pooled);
    if let Some(statics) = statics_segment(&*bootstrap, &node.placement)? {
        node.add(statics);
    }
    let link = (node.placement.n_nodes() > 1)
        .then(|| link::open(&*bootstrap, &node.placement, settings.link));
    let (link, reason) = link.transpose()?.unzip();
    let network =
        link.map(|link| Network::open(&node, &*bootstrap, link, settings.stall)).transpose()?;

    let job = Arc::new_cyclic(|job| Job {
        instruments: clock.map(|clock| {
            Instruments::new(job.clone(), choice, clock, pooled, options.debug_info).into()
        }),
        own_group: CompletionGroup::default(),
        own_threads: 0.into(),
        language: options.language,
        debug_info: options.debug_info,
        is_interrupted: options.is_interrupted,
        teams_made: 0.into(),
        forming_team: ().into(),
        finished: false.into(),
        node,
        network,
        arena,
        scratch,
        bootstrap,
        settings,
    });
    job.node.status().introduce();
    job.node.status().set_stage(Stage::Running);
    announce(&job, size);
    reason.inspect(|reason| job.debug(format_args!("reaches other nodes through {reason}")));
    let [world, node] = TeamState::predefined(&job)?;
    gpu::prepare_proxy(&world);
    job.bootstrap.started(&job.node, job.network.as_ref());
    Instruments::start(&job)?;
    job.own_threads.store(system::threads().saturating_sub(threads_before), Relaxed);
    if job.settings.pause == Some(job.placement().my_pe()) {
        super::debugger::wait_for_debugger(&job);
    }
    Ok(Started { world, node, heaps: Arc::new(Heaps::new(job)) })
}

/// Checks that the PEs belong together. Gives their placement, how they may spin, and the default
/// heap size.
fn compare_pes(
    options: &Options,
    settings: &Settings,
    bootstrap: &dyn Bootstrap,
) -> Result<(Placement, SpinPolicy, usize)> {
    let build = (env!("CARGO_PKG_VERSION"), options.spec, LocalGpu::IS_BUILT, Provider::IS_BUILT);
    let mut info = PeInfo {
        build: digest(build),
        node: bootstrap.node(),
        memory: system::memory(),
        address_space: system::address_space(),
        file_size: system::file_size(),
        heap_size: settings.heap_size.map_or(0, |size| size as u64 + 1),
        heap: settings.heap.map_or(0, |kind| kind as u64 + 1),
        link: settings.link.map_or(0, |kind| kind as u64 + 1),
        cpus: [0; 16],
    };
    for cpu in system::cpus() {
        info.cpus[cpu / 64] |= 1 << (cpu % 64);
    }
    let all = bootstrap.gather(info);

    type Field = fn(&PeInfo) -> u64;
    let must_agree: [(&str, Field); 4] = [
        ("builds of symheap, or different specs", |info| info.build),
        ("heap sizes: give all the same SYMHEAP_HEAP_SIZE", |info| info.heap_size),
        ("default heaps: give all the same SYMHEAP_HEAP", |info| info.heap),
        ("links: give all the same SYMHEAP_NETWORK", |info| info.link),
    ];
    for (what, field) in must_agree {
        if let Some(pe) = all.iter().position(|info| field(info) != field(&all[0])) {
            return Err(error!(Mismatch, "PEs 0 and {pe} have different {what}"));
        }
    }
    if let Some(pes) = settings.pes.filter(|&pes| pes != all.len()) {
        return Err(error!(
            Launch,
            "the program or SYMHEAP_PES asks for {pes} PEs, but the launcher started {}",
            all.len()
        ));
    }

    if let Some(pe) = settings.pause.filter(|&pe| pe >= all.len()) {
        return Err(error!(Invalid, "SYMHEAP_PAUSE is {pe}, but the job has {} PEs", all.len()));
    }

    let placement = Placement::new(bootstrap.rank(), all.iter().map(|info| info.node));
    let mut pes_on_node = vec![0; placement.n_nodes()];
    (0..all.len()).for_each(|pe| pes_on_node[placement.node_of(pe)] += 1);
    let share =
        |(pe, info): (usize, &PeInfo)| info.default_heap_size(pes_on_node[placement.node_of(pe)]);
    let default_size = all.iter().enumerate().map(share).min().unwrap_or_default();

    let word = |i: usize| placement.local_pes().iter().fold(0, |any, &pe| any | all[pe].cpus[i]);
    let cpus = (0..info.cpus.len()).map(|i| word(i).count_ones() as usize).sum();
    let spin = SpinPolicy::new(placement.local_pes().len(), cpus);
    Ok((placement, spin, default_size))
}

/// Collective. Launchers do not always pass the environment on to other nodes, so one PE's wish counts.
fn choose_instruments(settings: &Settings, bootstrap: &dyn Bootstrap) -> InstrumentChoice {
    let all =
        bootstrap.gather([settings.check, settings.stats, settings.trace.is_some()].map(u8::from));
    let [checks, counts] = [0, 1].map(|wish| all.iter().any(|wishes| wishes[wish] != 0));
    InstrumentChoice { checks, counts, traces: all[0][2] != 0 }
}

fn announce(job: &Job, heap_size: usize) {
    let placement = job.placement();
    if placement.my_pe() == 0 {
        _ = std::io::stdout().write_all(settings::banner().as_bytes());
    }
    job.debug(format_args!(
        "started as process {} of {} PEs, on node {} of {}, with a host heap of {heap_size} bytes",
        std::process::id(),
        placement.n_pes(),
        placement.node_of(placement.my_pe()),
        placement.n_nodes(),
    ));
}
