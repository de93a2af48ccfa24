//! Who asks, and what they have set. Flight and the shell give one to every call of the engine.

use crate::access::Principal;

pub const DEFAULT_SCHEMA: &str = "main";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Session {
    pub principal: Principal,
    pub settings: Settings,
}

/// `None` means the default schema, and the newest snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub schema: Option<String>,
    pub snapshot: Option<i64>,
}

impl Session {
    /// The same principal's, under other settings.
    pub fn with(&self, settings: Settings) -> Self {
        Self { principal: self.principal.clone(), settings }
    }
}

impl Settings {
    pub fn current_schema(&self) -> &str {
        self.schema.as_deref().unwrap_or(DEFAULT_SCHEMA)
    }
}
