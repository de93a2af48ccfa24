//! Spares the compiler a proof that otherwise takes most of this crate's build.
//!
//! Whether a syntax tree or a logical plan is `Send` depends on hundreds of mutually recursive
//! types, and the compiler proves it anew for every `async_trait` method whose future can reach one.

use std::ops::Deref;

/// A value that was shown to be `Send` and `Sync` once, when it was wrapped.
#[derive(Clone)]
pub struct ThreadSafe<T>(T);

impl<T: Send + Sync> ThreadSafe<T> {
    pub fn new(value: T) -> Self {
        Self(value)
    }
}

// SAFETY: `new` is the only way to wrap a value, and it demands both.
unsafe impl<T> Send for ThreadSafe<T> {}
unsafe impl<T> Sync for ThreadSafe<T> {}

impl<T> Deref for ThreadSafe<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
