//! Asks the system for the best pages for a PE's part of a segment: huge ones, on the PE's own NUMA domain.
//!
//! Both are wishes. What the system refuses or the user has set otherwise stays as it is.

use std::ffi::{c_int, c_uint, c_ulong};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::LazyLock;

use rustix::mm::{Advice, madvise};
use rustix::thread::{CpuSet, sched_getaffinity};

use super::Mapping;

/// The domain that all of this process's processors lie in, unless they span several or it has a memory policy.
static OWN_DOMAIN: LazyLock<Option<usize>> = LazyLock::new(|| {
    let (mut domain, allowed): (c_uint, _) = (0, sched_getaffinity(None).ok()?);
    // SAFETY: the call writes one integer.
    let is_known =
        unsafe { libc::syscall(libc::SYS_getcpu, null_mut::<c_uint>(), &raw mut domain, 0_usize) }
            == 0;
    let is_inside =
        |cpu| Path::new(&format!("/sys/devices/system/node/node{domain}/cpu{cpu}")).exists();
    let is_bound = || (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).all(is_inside);
    (is_known && policy(None) == Some(libc::MPOL_DEFAULT) && is_bound()).then_some(domain as usize)
});

/// The memory policy of an address, or of the thread.
fn policy(of: Option<*mut u8>) -> Option<c_int> {
    const OF_ADDRESS: c_ulong = 2;
    let (mut mode, (address, flags)) =
        (0, of.map_or((null_mut(), 0), |address| (address, OF_ADDRESS)));
    // SAFETY: without a mask, the call writes one integer.
    let code = unsafe {
        libc::syscall(libc::SYS_get_mempolicy, &raw mut mode, 0_usize, 0_usize, address, flags)
    };
    (code == 0).then_some(mode)
}

/// Has the pages of a part of a shared file come from this process's domain, whichever PE touches them first.
pub(super) fn prefer_own_domain(part: *mut u8, len: usize) {
    const BITS: usize = c_ulong::BITS as usize;
    let Some(domain) = *OWN_DOMAIN else { return };
    let mut mask = vec![0 as c_ulong; domain / BITS + 1];
    mask[domain / BITS] = 1 << (domain % BITS);
    // Linux reads one bit less than it is told of.
    let (preferred, bits) = (libc::MPOL_PREFERRED as c_ulong, mask.len() * BITS + 1);
    // SAFETY: the mask has those bits, and a policy changes no contents.
    unsafe { libc::syscall(libc::SYS_mbind, part, len, preferred, mask.as_ptr(), bits, 0_usize) };
}

/// Linux grants it if `/sys/kernel/mm/transparent_hugepage/shmem_enabled` is `advise`.
pub(super) fn prefer_huge_pages(mapping: &Mapping) {
    // SAFETY: the advice changes no contents.
    _ = unsafe { madvise(mapping.base().cast(), mapping.len(), Advice::LinuxHugepage) };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::SharedFile;

    #[test]
    fn a_parts_policy_holds_for_every_process_that_maps_it() {
        let page = rustix::param::page_size();
        let own = SharedFile::create("test", 2 * page).unwrap().map(page).unwrap();
        let peers = SharedFile::open(own.file().key()).unwrap().map(page).unwrap();
        prefer_own_domain(own.base(), page);
        let is_preferred =
            |offset| policy(Some(peers.base().wrapping_add(offset))) == Some(libc::MPOL_PREFERRED);
        assert_eq!([0, page].map(is_preferred), [OWN_DOMAIN.is_some(), false]);
    }
}
