//! Prints the generated cells that `cells.cu` includes.

fn main() {
    const FILES: &[(&str, &str)] = symheap_macros::c_matrix!();
    let cells = FILES.iter().find(|(name, _)| *name == "gpu_cells.hpp");
    print!("{}", cells.expect("the macro makes them").1);
}
