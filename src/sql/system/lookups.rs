//! Functions from an id to a name or path at one snapshot, for the `ducklake.*` views.
//!
//! Unlike a join, a filter on one of these depends on the id alone, so it can narrow a scan.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray, StringViewBuilder};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};

use crate::catalog::directory::{Directory, Relation, SchemaEntry};
use crate::error::Result;
use crate::sql::functions::function;
use crate::types::checked_cast;

/// By the names that the views call them.
pub fn lookups(
    directory: &Arc<Directory>,
    warnings: BTreeMap<i64, String>,
) -> HashMap<&'static str, Arc<ScalarUDF>> {
    let warning = function_of_id(directory, "warning_of", move |_, id| warnings.get(&id).cloned());
    let text = |name, find: fn(&Directory, i64) -> Option<&String>| {
        function_of_id(directory, name, move |directory, id| find(directory, id).cloned())
    };
    HashMap::from([
        text("name_of", |all, id| Some(&relation(all, id)?.name)),
        text("schema_name_of", |all, id| Some(&all.schema_of(relation(all, id)?).name)),
        text("path_of", |all, id| match relation(all, id) {
            Some(table) => Some(&table.table_path()?.directory),
            None => Some(&schema(all, id)?.path),
        }),
        warning,
        begin_of(directory),
        file_path(directory),
    ])
}

type Named = (&'static str, Arc<ScalarUDF>);

fn relation(directory: &Directory, id: i64) -> Option<&Relation> {
    directory.position_of(id).map(|position| &directory.relations[position])
}

fn schema(directory: &Directory, id: i64) -> Option<&SchemaEntry> {
    let position = directory.schemas.binary_search_by_key(&id, |schema| schema.id).ok()?;
    Some(&directory.schemas[position])
}

/// An id, and perhaps a path and its flag. The optimizer tries functions on untyped NULLs.
fn typed(arguments: &[ColumnarValue]) -> Result<Vec<ArrayRef>> {
    let types = [DataType::Int64, DataType::Utf8, DataType::Boolean];
    let arrays = ColumnarValue::values_to_arrays(arguments)?;
    arrays.iter().zip(&types).map(|(array, wanted)| checked_cast(array, wanted)).collect()
}

fn function_of_id(
    directory: &Arc<Directory>,
    name: &'static str,
    find: impl Fn(&Directory, i64) -> Option<String> + Send + Sync + 'static,
) -> Named {
    let (directory, unique) = (directory.clone(), format!("{name}@{}", directory.snapshot));
    let body = move |arguments: &[ColumnarValue]| {
        let arguments = typed(arguments)?;
        let ids = arguments[0].as_primitive::<Int64Type>();
        let mut texts = StringViewBuilder::with_capacity(ids.len());
        // Rows come in key order, so most have the id of the row before.
        let mut last = (None, None);
        for id in ids {
            if id != last.0 {
                last = (id, id.and_then(|id| find(&directory, id)));
            }
            texts.append_option(last.1.as_ref());
        }
        Ok(ColumnarValue::Array(Arc::new(texts.finish())))
    };
    (name, function(unique, 1, |_| Ok(DataType::Utf8View), body))
}

/// Which version of a relation is the newest, where RockLake left several visible.
fn begin_of(directory: &Arc<Directory>) -> Named {
    let (directory, unique) = (directory.clone(), format!("begin_of@{}", directory.snapshot));
    let body = move |arguments: &[ColumnarValue]| {
        let arguments = typed(arguments)?;
        let ids = arguments[0].as_primitive::<Int64Type>().iter();
        let begins: Int64Array =
            ids.map(|id| Some(relation(&directory, id?)?.begin_snapshot)).collect();
        Ok(ColumnarValue::Array(Arc::new(begins)))
    };
    ("begin_of", function(unique, 1, |_| Ok(DataType::Int64), body))
}

fn file_path(directory: &Arc<Directory>) -> Named {
    let (directory, unique) = (directory.clone(), format!("file_path@{}", directory.snapshot));
    let body = move |arguments: &[ColumnarValue]| {
        let arguments = typed(arguments)?;
        let files = arguments[0].as_primitive::<Int64Type>().iter();
        let files = files.zip(arguments[1].as_string::<i32>()).zip(arguments[2].as_boolean());
        let paths = files.map(|((table_id, path), is_relative)| {
            Some(relation(&directory, table_id?)?.table_path()?.file(path?, is_relative))
        });
        Ok(ColumnarValue::Array(Arc::new(paths.collect::<StringArray>())))
    };
    ("file_path", function(unique, 3, |_| Ok(DataType::Utf8), body))
}
