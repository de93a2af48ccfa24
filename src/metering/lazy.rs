//! A static that is made at its first use, by whichever query comes first.

use std::ops::Deref;
use std::sync::OnceLock;

/// If that query is stopped halfway, the next one tries again. A `LazyLock` would stay poisoned.
pub struct Lazy<T> {
    value: OnceLock<T>,
    make: fn() -> T,
}

impl<T> Lazy<T> {
    pub const fn new(make: fn() -> T) -> Self {
        Self { value: OnceLock::new(), make }
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.get_or_init(self.make)
    }
}
