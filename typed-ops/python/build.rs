//! Writes the stubs of the generated methods, which maturin puts into the wheel.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    std::fs::write(folder.join("_operations.pyi"), symheap_macros::python_stubs!())
}
