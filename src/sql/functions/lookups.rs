//! Functions from an id to a name or path at one snapshot, for the `ducklake.*` views.
//!
//! Unlike a join, a filter on one of these depends on the id alone, so it can narrow a scan.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray, StringViewBuilder};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};

use super::scalar::function;
use crate::catalog::CatalogState;
use crate::catalog::namespace::{Namespace, SchemaEntry};
use crate::error::Result;
use crate::lake::losses::find_losses;
use crate::types::checked_cast;

pub const NAMES: [&str; 6] =
    ["begin_of", "file_path", "name_of", "path_of", "schema_name_of", "warning_of"];

/// The function of that name. `planned_name` tells it from the same one at another snapshot.
pub async fn lookup(
    name: &str,
    planned_name: &str,
    catalog: &CatalogState,
    namespace: Arc<Namespace>,
) -> Result<Arc<ScalarUDF>> {
    let text = |find: fn(&Namespace, i64) -> Option<&String>| {
        let namespace = namespace.clone();
        text_of_id(planned_name, move |id| find(&namespace, id).cloned())
    };
    Ok(match name {
        "begin_of" => begin_of(planned_name, namespace),
        "file_path" => file_path(planned_name, namespace),
        "name_of" => text(|all, id| Some(&all.with_id(id)?.name)),
        "schema_name_of" => text(|all, id| Some(&all.schema_of(all.with_id(id)?).name)),
        "path_of" => text(|all, id| match all.with_id(id) {
            Some(table) => Some(&table.table_path()?.directory),
            None => Some(&schema(all, id)?.path),
        }),
        _ => {
            let warnings = find_losses(catalog, namespace.snapshot).await?;
            text_of_id(planned_name, move |id| warnings.get(&id).cloned())
        }
    })
}

pub fn return_type(name: &str) -> DataType {
    match name {
        "begin_of" => DataType::Int64,
        "file_path" => DataType::Utf8,
        _ => DataType::Utf8View,
    }
}

fn schema(namespace: &Namespace, id: i64) -> Option<&SchemaEntry> {
    let position = namespace.schemas.binary_search_by_key(&id, |schema| schema.id).ok()?;
    Some(&namespace.schemas[position])
}

/// An id, and perhaps a path and its flag. The optimizer tries functions on untyped NULLs.
fn typed(arguments: &[ColumnarValue]) -> Result<Vec<ArrayRef>> {
    let types = [DataType::Int64, DataType::Utf8, DataType::Boolean];
    let arrays = ColumnarValue::values_to_arrays(arguments)?;
    arrays.iter().zip(&types).map(|(array, wanted)| checked_cast(array, wanted)).collect()
}

fn text_of_id(
    name: &str,
    find: impl Fn(i64) -> Option<String> + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    let body = move |arguments: &[ColumnarValue]| {
        let arguments = typed(arguments)?;
        let ids = arguments[0].as_primitive::<Int64Type>();
        let mut texts = StringViewBuilder::with_capacity(ids.len());
        // Rows come in key order, so most have the id of the row before.
        let mut last = (None, None);
        for id in ids {
            if id != last.0 {
                last = (id, id.and_then(&find));
            }
            texts.append_option(last.1.as_ref());
        }
        Ok(ColumnarValue::Array(Arc::new(texts.finish())))
    };
    function(name, 1, |_| Ok(DataType::Utf8View), body)
}

/// Which version of a relation is the newest, where RockLake left several visible.
fn begin_of(name: &str, namespace: Arc<Namespace>) -> Arc<ScalarUDF> {
    let body = move |arguments: &[ColumnarValue]| {
        let arguments = typed(arguments)?;
        let ids = arguments[0].as_primitive::<Int64Type>().iter();
        let begins: Int64Array =
            ids.map(|id| Some(namespace.with_id(id?)?.begin_snapshot)).collect();
        Ok(ColumnarValue::Array(Arc::new(begins)))
    };
    function(name, 1, |_| Ok(DataType::Int64), body)
}

fn file_path(name: &str, namespace: Arc<Namespace>) -> Arc<ScalarUDF> {
    let body = move |arguments: &[ColumnarValue]| {
        let arguments = typed(arguments)?;
        let files = arguments[0].as_primitive::<Int64Type>().iter();
        let files = files.zip(arguments[1].as_string::<i32>()).zip(arguments[2].as_boolean());
        let paths = files.map(|((table_id, path), is_relative)| {
            Some(namespace.with_id(table_id?)?.table_path()?.file(path?, is_relative))
        });
        Ok(ColumnarValue::Array(Arc::new(paths.collect::<StringArray>())))
    };
    function(name, 3, |_| Ok(DataType::Utf8), body)
}
