//! Nodes, which ARMCI calls SMP domains, and the scopes that they give a collective.

use std::collections::HashSet;
use std::ffi::c_int;

use symheap_core::Team;
use symheap_core::job::Placement;

use super::{Armci, argument};
use crate::failure::fail;

/// The world PEs of each node.
pub(super) struct Topology(Box<[Vec<usize>]>);

impl Topology {
    pub(super) fn new(placement: &Placement) -> Self {
        let mut nodes = vec![Vec::new(); placement.n_nodes()];
        (0..placement.n_pes()).for_each(|pe| nodes[placement.node_of(pe)].push(pe));
        Self(nodes.into())
    }
}

/// A question about the nodes.
pub(super) struct Domains {
    armci: &'static Armci,
    call: &'static str,
}

impl Domains {
    /// The only `kind` of domain is `ARMCI_DOMAIN_SMP`.
    pub(super) fn of(call: &'static str, kind: c_int) -> Self {
        let armci = Armci::get(call);
        argument::choice(call, "armci_domain_e", &[()], kind);
        Self { armci, call }
    }

    pub(super) fn count(&self) -> c_int {
        self.armci.topology.0.len() as c_int
    }

    pub(super) fn own(&self) -> c_int {
        self.of_rank(self.armci.world().my_pe() as c_int)
    }

    pub(super) fn of_rank(&self, rank: c_int) -> c_int {
        let pe = self.armci.expect_rank(self.call, "of", rank);
        self.armci.context.job().placement().node_of(pe) as c_int
    }

    pub(super) fn is_neighbour(&self, rank: c_int) -> bool {
        self.of_rank(rank) == self.own()
    }

    /// The ranks of `node`, which if negative is this PE's.
    pub(super) fn ranks(&self, node: c_int) -> &[usize] {
        let (call, nodes) = (self.call, &self.armci.topology.0);
        nodes.get(if node < 0 { self.own() } else { node } as usize).unwrap_or_else(|| {
            fail(format_args!("{call} of node {node}, but the last is {}", nodes.len() - 1))
        })
    }

    /// The rank in `seat` of `node`.
    pub(super) fn rank_at(&self, node: c_int, seat: c_int) -> c_int {
        let (call, ranks) = (self.call, self.ranks(node));
        *ranks.get(seat as usize).unwrap_or_else(|| {
            let last = ranks.len() - 1;
            fail(format_args!("{call} of process {seat} of node {node}, whose last is {last}"))
        }) as c_int
    }
}

/// `enum armci_scope_e`: which members of a group take part in a collective.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    Group,
    /// Those on this PE's node.
    Node,
    /// The first on each node.
    Masters,
}

impl Scope {
    pub(super) const ALL: [Self; 3] = [Self::Group, Self::Node, Self::Masters];

    pub(super) fn from_c(call: &str, scope: c_int) -> Self {
        argument::choice(call, "armci_scope_e", &Self::ALL, scope)
    }

    /// Their world PEs, in the order of `team`.
    pub(super) fn members(self, team: &Team) -> Vec<usize> {
        let (placement, mut nodes) = (team.job().placement(), HashSet::new());
        let takes_part = |&pe: &usize| match self {
            Self::Group => true,
            Self::Node => placement.seat_of(pe).is_some(),
            Self::Masters => nodes.insert(placement.node_of(pe)),
        };
        team.world_pes().filter(takes_part).collect()
    }
}

/// Stores the root, and this PE's parent and children, in a binary tree over `scope`; -1 for none.
///
/// # Safety
/// Each of the `results` must be null or valid.
pub(super) unsafe fn tree(call: &str, scope: c_int, results: [*mut c_int; 4]) {
    let world = Armci::get(call).world();
    let members = Scope::from_c(call, scope).members(world);
    let me = members.iter().position(|&pe| pe == world.my_pe());
    let parent = me.and_then(|me| Some(me.checked_sub(1)? / 2));
    let indices = [Some(0), parent, me.map(|me| 2 * me + 1), me.map(|me| 2 * me + 2)];
    for (result, index) in results.into_iter().zip(indices) {
        let rank = index.and_then(|index| members.get(index)).map_or(-1, |&pe| pe as c_int);
        // SAFETY: the caller vouches for the place.
        unsafe { argument::give(call, result, rank) };
    }
}
