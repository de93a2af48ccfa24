//! A lake's types and values, and the Arrow types that stand for them.
//!
//! A `uint64` in the lake is a [`Column`] of Arrow's `Decimal128(20, 0)`, with the [`LakeType`] `uint64`.
//! Its bounds and defaults are text, which [`literal`] parses. Only at the end does [`wire`] make it one
//! of the few types that every client reads. No conversion on the way may change a value.

mod assign;
pub mod calendar;
mod cast;
pub mod column;
pub mod json;
pub mod kernels;
mod lake_type;
pub mod literal;
mod names;
mod new_column;
mod quote;
pub mod units;
pub mod value;
pub mod variant;
pub mod wire;
mod zone;

pub use assign::assign;
pub use cast::{checked_cast, parse_uuid, uuid_text, with_one_nan};
pub use column::Column;
pub use lake_type::LakeType;
pub use names::{lake_type_name, named_type};
pub use new_column::check_names;
pub use quote::{printed_name, quote_name, quote_text};
pub use zone::{UTC, Zone};

use arrow::datatypes::{DataType, TimeUnit};

/// SQL's `TIMESTAMP`. Times are microseconds, as in the lake; nanoseconds would end in the year 2262.
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
