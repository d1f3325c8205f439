//! Each PE shows its number, and reads that of the next PE.

#![forbid(unsafe_code)]

fn main() -> symheap::Result<()> {
    symheap::run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let next = (me + 1) % n;

        // When an allocation returns, every PE has filled its part, so no barrier is needed.
        let number = world.alloc_from(&[me as i32])?;
        let mut found = [-1];
        world.get(&mut found, &number, next);

        assert_eq!(found, [next as i32]);
        println!("PE {me} of {n} read {} from the memory of PE {next}", found[0]);
        Ok(())
    })
}
