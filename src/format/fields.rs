//! The fields of each row message, as `build.rs` read them from `proto/`.

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub number: u32,
    pub kind: Kind,
    /// Whether absence means NULL rather than zero, false or empty.
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int,
    Unsigned,
    Bool,
    Text,
    Time,
    /// Bytes, or a nested message left undecoded.
    Bytes,
}

#[allow(non_upper_case_globals)]
pub mod rows {
    use super::{Field, Kind};
    include!(concat!(env!("OUT_DIR"), "/rows_fields.rs"));
}

#[allow(non_upper_case_globals)]
pub mod rocklake {
    use super::{Field, Kind};
    include!(concat!(env!("OUT_DIR"), "/rocklake_fields.rs"));
}

#[inline(always)]
pub fn position(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| field.name == name)
}
