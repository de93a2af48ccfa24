//! A crate of one function, which `build.rs` compiles.
//!
//! Stable Rust aborts when it gets no memory. The hook that lets it unwind instead is unstable
//! (rust-lang/rust#51245), so this crate alone is built with `RUSTC_BOOTSTRAP`. It can go when
//! the hook is stable.
#![feature(alloc_error_hook)]

pub fn set(hook: fn(std::alloc::Layout)) {
    std::alloc::set_alloc_error_hook(hook);
}
