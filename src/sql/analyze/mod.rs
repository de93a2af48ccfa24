//! Where Lakeflight's SQL differs from DataFusion's: nothing wraps, and nothing loses digits.

mod arithmetic;
mod floats;
mod intervals;
pub mod times;

pub use arithmetic::CheckArithmetic;
pub use floats::WidenOperands;
pub use intervals::CompareIntervals;
pub use times::whole_months;
