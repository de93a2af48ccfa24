//! Functions from an id to a name or path at one snapshot, for the `ducklake.*` views.
//!
//! Unlike a join, a filter on one of these depends on the id alone, so it can narrow a scan.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray, StringViewBuilder};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};

use crate::catalog::namespace::{Namespace, Relation, SchemaEntry};
use crate::error::Result;
use crate::sql::functions::function;
use crate::types::checked_cast;

/// By the names that the views call them.
pub fn lookups(
    namespace: &Arc<Namespace>,
    warnings: BTreeMap<i64, String>,
) -> HashMap<&'static str, Arc<ScalarUDF>> {
    let warning = function_of_id(namespace, "warning_of", move |_, id| warnings.get(&id).cloned());
    let text = |name, find: fn(&Namespace, i64) -> Option<&String>| {
        function_of_id(namespace, name, move |namespace, id| find(namespace, id).cloned())
    };
    HashMap::from([
        text("name_of", |all, id| Some(&relation(all, id)?.name)),
        text("schema_name_of", |all, id| Some(&all.schema_of(relation(all, id)?).name)),
        text("path_of", |all, id| match relation(all, id) {
            Some(table) => Some(&table.table_path()?.directory),
            None => Some(&schema(all, id)?.path),
        }),
        warning,
        begin_of(namespace),
        file_path(namespace),
    ])
}

type Named = (&'static str, Arc<ScalarUDF>);

fn relation(namespace: &Namespace, id: i64) -> Option<&Relation> {
    namespace.position_of(id).map(|position| &namespace.relations[position])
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

fn function_of_id(
    namespace: &Arc<Namespace>,
    name: &'static str,
    find: impl Fn(&Namespace, i64) -> Option<String> + Send + Sync + 'static,
) -> Named {
    let (namespace, unique) = (namespace.clone(), format!("{name}@{}", namespace.snapshot));
    let body = move |arguments: &[ColumnarValue]| {
        let arguments = typed(arguments)?;
        let ids = arguments[0].as_primitive::<Int64Type>();
        let mut texts = StringViewBuilder::with_capacity(ids.len());
        // Rows come in key order, so most have the id of the row before.
        let mut last = (None, None);
        for id in ids {
            if id != last.0 {
                last = (id, id.and_then(|id| find(&namespace, id)));
            }
            texts.append_option(last.1.as_ref());
        }
        Ok(ColumnarValue::Array(Arc::new(texts.finish())))
    };
    (name, function(unique, 1, |_| Ok(DataType::Utf8View), body))
}

/// Which version of a relation is the newest, where RockLake left several visible.
fn begin_of(namespace: &Arc<Namespace>) -> Named {
    let (namespace, unique) = (namespace.clone(), format!("begin_of@{}", namespace.snapshot));
    let body = move |arguments: &[ColumnarValue]| {
        let arguments = typed(arguments)?;
        let ids = arguments[0].as_primitive::<Int64Type>().iter();
        let begins: Int64Array =
            ids.map(|id| Some(relation(&namespace, id?)?.begin_snapshot)).collect();
        Ok(ColumnarValue::Array(Arc::new(begins)))
    };
    ("begin_of", function(unique, 1, |_| Ok(DataType::Int64), body))
}

fn file_path(namespace: &Arc<Namespace>) -> Named {
    let (namespace, unique) = (namespace.clone(), format!("file_path@{}", namespace.snapshot));
    let body = move |arguments: &[ColumnarValue]| {
        let arguments = typed(arguments)?;
        let files = arguments[0].as_primitive::<Int64Type>().iter();
        let files = files.zip(arguments[1].as_string::<i32>()).zip(arguments[2].as_boolean());
        let paths = files.map(|((table_id, path), is_relative)| {
            Some(relation(&namespace, table_id?)?.table_path()?.file(path?, is_relative))
        });
        Ok(ColumnarValue::Array(Arc::new(paths.collect::<StringArray>())))
    };
    ("file_path", function(unique, 3, |_| Ok(DataType::Utf8), body))
}
