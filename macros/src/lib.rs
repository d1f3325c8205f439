//! Turns symheap's spec into code. Use these macros through the `symheap` crate.
//!
//! Each generated function is one line that calls hand-written code, and nothing generated for Rust
//! is `unsafe`, so no edit of a spec can be unsound.

#![forbid(unsafe_code)]

mod source;
