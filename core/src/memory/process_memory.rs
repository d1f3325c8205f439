//! Reads another process's private memory, by the kernel. That takes the right to trace the process.

use crate::base::system;

/// An address in a process, with the means to tell that process from one that has its id in another namespace.
#[derive(Clone, Copy)]
pub(crate) struct ProcessAddress {
    pid: libc::pid_t,
    address: usize,
    /// A random word of that process, and where it lies.
    nonce: (u64, usize),
}

impl ProcessAddress {
    pub(crate) fn new(address: *const u8) -> Self {
        static NONCE: std::sync::LazyLock<u64> =
            std::sync::LazyLock::new(|| u64::from_ne_bytes(system::random()));
        let nonce = (*NONCE, (&raw const *NONCE).expose_provenance());
        Self { pid: std::process::id().cast_signed(), address: address.expose_provenance(), nonce }
    }

    /// Copies the bytes from `offset` on, and says whether it could. If not, `to` may hold anything.
    ///
    /// # Safety
    /// `to` must be valid for `len` bytes.
    pub(crate) unsafe fn read(self, offset: usize, to: *mut u8, len: usize) -> bool {
        // A call moves less than 2 GiB.
        const MOST: usize = 1 << 30;
        let run = |address: usize, iov_len| libc::iovec { iov_base: address as _, iov_len };
        (0..len).step_by(MOST).all(|done| {
            let (mut nonce, len) = (!self.nonce.0, MOST.min(len - done));
            let local = [
                run((&raw mut nonce).expose_provenance(), 8),
                run(to.expose_provenance() + done, len),
            ];
            let remote = [run(self.nonce.1, 8), run(self.address + offset + done, len)];
            // SAFETY: the caller vouches for the one local run, and the other is a variable.
            let read = unsafe {
                libc::process_vm_readv(self.pid, local.as_ptr(), 2, remote.as_ptr(), 2, 0)
            };
            read == (8 + len).cast_signed() && nonce == self.nonce.0
        })
    }
}

#[cfg(test)]
mod tests {
    use super::ProcessAddress;

    #[test]
    fn a_process_with_the_same_id_and_another_nonce_is_not_believed() {
        let (source, mut dest) = ([1_u8, 2, 3], [0_u8; 2]);
        let address = ProcessAddress::new(source.as_ptr());
        let other = ProcessAddress { nonce: (!address.nonce.0, address.nonce.1), ..address };
        // SAFETY: the destination has two bytes.
        unsafe { assert!(!other.read(1, dest.as_mut_ptr(), 2)) };
    }
}
