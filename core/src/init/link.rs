//! Chooses the link between the nodes of a job. All PEs make the same choice.

use crate::backend::network::{Link, Provider, TcpLink, packet_size};
use crate::base::{AllGatherExt, Error, LinkKind, Result, error};
use crate::memory::Placement;
use crate::runtime::Bootstrap;

/// Refuses a link that this build does not have.
pub(super) fn check_built(wanted: LinkKind) -> Result<()> {
    let (name, is_built) = match wanted {
        LinkKind::Mpi => ("mpi", cfg!(feature = "mpi")),
        LinkKind::Ofi => ("ofi", Provider::IS_BUILT),
        LinkKind::Tcp => ("tcp", true),
    };
    let missing = || {
        error!(
            Launch,
            "SYMHEAP_NETWORK is {name}, but symheap was built without its feature `{name}`"
        )
    };
    is_built.then_some(()).ok_or_else(missing)
}

/// Collective. Opens the link that is `wanted`, or else the best. Also says which that is, and why.
pub(super) fn open(
    bootstrap: &dyn Bootstrap,
    placement: &Placement,
    wanted: Option<LinkKind>,
) -> Result<(Box<dyn Link>, String)> {
    let packet = packet_size(placement.n_pes());
    let find = || bootstrap.agree(Provider::find(placement.my_local_rank()));
    let by_mpi = |why: &str| Ok((bootstrap.mpi_link(packet)?, format!("MPI, {why}")));
    let by_ofi = |provider: &Provider, why: &str| {
        Ok((provider.open(bootstrap, packet)?, format!("{provider}, {why}")))
    };
    let by_tcp = |why: &str| {
        let link: Box<dyn Link> = Box::new(TcpLink::open(bootstrap, placement.my_pe(), packet)?);
        Ok((link, format!("plain TCP, {why}")))
    };
    let refusal =
        |name| move |cause: Error| cause.after(format_args!("SYMHEAP_NETWORK is {name}, but"));
    match wanted {
        Some(LinkKind::Mpi) => return by_mpi("as SYMHEAP_NETWORK asks").map_err(refusal("mpi")),
        Some(LinkKind::Ofi) => {
            return by_ofi(&find().map_err(refusal("ofi"))?, "as SYMHEAP_NETWORK asks");
        }
        Some(LinkKind::Tcp) => return by_tcp("as SYMHEAP_NETWORK asks"),
        None => {}
    }

    let provider = find();
    let on_any = |holds: bool| bootstrap.gather(u8::from(holds)).contains(&1);
    let is_named = on_any(
        Provider::IS_BUILT && std::env::var_os("FI_PROVIDER").is_some_and(|name| !name.is_empty()),
    );
    let against_ofi = match &provider {
        Err(cause) if is_named => {
            return Err(error!(Launch, "{cause}: correct FI_PROVIDER, or set SYMHEAP_NETWORK=mpi"));
        }
        Err(cause) => cause.to_string(),
        Ok(provider) if on_any(!provider.is_hardware()) => {
            "libfabric finds no RDMA hardware on some node".into()
        }
        Ok(provider) => match by_ofi(provider, "since it has RDMA hardware") {
            Err(cause) if !is_named => cause.to_string(),
            opened => return opened,
        },
    };
    by_mpi(&format!("since {against_ofi}")).or_else(|against_mpi: Error| match &provider {
        Ok(provider) => by_ofi(provider, &format!("since {against_mpi}")),
        Err(_) => by_tcp(&format!("since {against_ofi}, and {against_mpi}")),
    })
}
