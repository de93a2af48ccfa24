//! The one for whom a statement runs.

use std::sync::Arc;

/// A user who has logged in. The default has no name: it is everyone, where there is no log-in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Principal {
    name: Arc<str>,
}

impl Principal {
    pub fn named(name: &str) -> Self {
        Self { name: name.into() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}
