//! One row's call of a scalar function, as its body sees it.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Index;
use std::rc::Rc;

use arrow::datatypes::DataType;

use crate::error::Result;
use crate::types::Zone;
use crate::types::value::{Conversion, Value};

/// `call[2]` is the third argument, or NULL if that is left out.
pub struct Call<'a> {
    /// For each argument, its value in every row, or the one value of a constant.
    pub(super) columns: &'a [Vec<Value>],
    pub(super) row: usize,
    pub types: &'a [DataType],
    pub result: &'a DataType,
    pub zone: Zone,
    pub(super) prepared: RefCell<Option<(String, Rc<dyn Any>)>>,
}

impl Call<'_> {
    /// `None` if the argument is left out.
    pub fn get(&self, position: usize) -> Option<&Value> {
        self.columns.get(position).map(|own| &own[self.row.min(own.len() - 1)])
    }

    pub fn arguments(&self) -> impl Iterator<Item = &Value> + Clone {
        (0..self.columns.len()).map(|position| &self[position])
    }

    pub fn cast(&self, value: &Value, from: &DataType, to: &DataType) -> Result<Value> {
        Conversion::strict(self.zone).value(value, from, to)
    }

    /// The zone in which a timestamp argument is read: the session's, or none if its type has none.
    pub fn zone_of(&self, position: usize) -> Option<Zone> {
        matches!(self.types[position], DataType::Timestamp(_, Some(_))).then_some(self.zone)
    }

    /// What the clock shows at a timestamp argument.
    pub fn local(&self, position: usize) -> Result<i64> {
        self.zone_of(position).unwrap_or_default().local(self[position].long())
    }

    /// What `make` gave for this key, such as a compiled pattern, if the row before had the same.
    pub fn prepare<T: 'static>(
        &self,
        key: &str,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Rc<T>> {
        let mut last = self.prepared.borrow_mut();
        let known = last.as_ref().filter(|(own, _)| own == key);
        if let Some(known) = known.and_then(|(_, made)| made.clone().downcast().ok()) {
            return Ok(known);
        }
        let made = Rc::new(make()?);
        *last = Some((key.to_owned(), made.clone()));
        Ok(made)
    }
}

impl Index<usize> for Call<'_> {
    type Output = Value;

    fn index(&self, position: usize) -> &Value {
        self.get(position).unwrap_or(&Value::Null)
    }
}
