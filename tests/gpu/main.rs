//! What the GPU's matrix leaves out: many threads, graphs, ordering, other libraries, and failures.
//!
//! Each test that needs a GPU is ignored; `--ignored hardware::` runs them.

mod hardware {
    mod atomics;
    mod collectives;
    mod failures;
    mod graphs;
    #[cfg(feature = "cuda")]
    mod interop;
    mod kernels;
    mod nodes;
    mod streams;
    mod words;

    use symheap::bytemuck::Pod;
    use symheap::gpu::Kernel;
    use symheap::{AllocOptions, HeapKind, Sym, World};

    fn on_device<T: Pod>(world: &World, contents: &[T]) -> Sym<T> {
        world.alloc_from_with(contents, AllocOptions::new().heap(HeapKind::Device)).unwrap()
    }

    fn pinned<T: Pod>(world: &World, contents: &[T]) -> Sym<T> {
        world.alloc_from_with(contents, AllocOptions::new().heap(HeapKind::Pinned)).unwrap()
    }

    /// One of the kernels in `kernels.cu`.
    fn kernel(world: &World, name: &str) -> Kernel {
        world.gpu().unwrap().compile(include_str!("kernels.cu")).unwrap().kernel(name).unwrap()
    }

    /// The next and the previous PE.
    fn neighbours(world: &World) -> [usize; 2] {
        [1, world.n_pes() - 1].map(|step| (world.my_pe() + step) % world.n_pes())
    }
}
mod compilers;
#[cfg(feature = "mpi")]
mod on_nodes;
