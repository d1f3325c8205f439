//! Opens every PE's GPU and connects those of each node. The job's first use of a GPU does this.

use std::ffi::CString;
use std::sync::Arc;

use super::LocalNode;
use crate::backend::gpu::{NodeTopology, Peers};
use crate::base::{AllGatherExt, Result};
use crate::memory::share_file;

impl LocalNode {
    /// Collective over the world. It does nothing if it has been done.
    pub(crate) fn connect_gpus(
        self: &Arc<Self>,
        exchange: &impl AllGatherExt,
    ) -> Result<&Arc<Peers>> {
        if let Some(peers) = self.gpu_peers.get() {
            return Ok(peers);
        }
        let (placement, local) = (&self.placement, self.placement.local_pes());
        let on_any_local_pe = |holds: bool| {
            let all = exchange.gather(u8::from(holds));
            local.iter().any(|&pe| all[pe] != 0)
        };
        let (gpu, id) = exchange.agree(self.open_gpu().and_then(|gpu| Ok((gpu, gpu.bus_id()?))))?;
        let ids = exchange.gather_varying(id.as_bytes());
        let pe_and_id = |&pe: &usize| (pe, CString::new(&*ids[pe]).expect("a bus id has no NUL"));
        let pes = local.iter().map(pe_and_id).collect();
        let node = NodeTopology::new(gpu, placement.n_pes(), placement.my_local_rank(), pes);
        let lacks_atomics = node.lacks_atomics().map(on_any_local_pe);

        // If any PE cannot map the barrier words, all use those in pinned memory.
        let own_words = node.barrier_words(gpu);
        let handle = own_words.as_ref().and_then(|words| words.export().ok());
        let handle = exchange.gather(handle.unwrap_or([0; 64]))[local[0]];
        let words = (handle != [0; 64]).then(|| own_words.or_else(|| gpu.import(&handle).ok()));
        let words = words.flatten();
        let words = if on_any_local_pe(words.is_none()) { None } else { words };

        let control = share_file(exchange, placement, || node.control_file(), Ok)?;
        let peers = Peers::new(gpu, (node, lacks_atomics), control, words, self.gpu_teams.clone());
        let peers = Arc::new(exchange.agree(peers)?);
        let (peers, node) = (self.gpu_peers.get_or_init(|| peers), Arc::downgrade(self));
        let report = move |message: &str| _ = node.upgrade().map(|node| node.end(1, Some(message)));
        self.expect(peers.start_watchdog(report));
        if let Some(start) = self.start_gpu_proxy.get() {
            self.gpu_proxy.get_or_init(|| self.expect(start(peers)));
        }
        self.expect(peers.record_teams().and_then(|()| peers.publish(None)));
        Ok(peers)
    }
}
