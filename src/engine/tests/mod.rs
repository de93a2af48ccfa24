//! The engine, with no server around it.

mod catalog_scans;
mod contexts;
mod golden;
mod head_starts;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::util::display::array_value_to_string;
use datafusion::physical_plan::{ExecutionPlan, collect};
use object_store::memory::InMemory;

use super::{Engine, EngineOptions};
use crate::catalog::{Catalog, CatalogOptions};
use crate::source::Source;
use crate::sql::optimize::Effort;
use crate::store::Location;
use crate::sync::import;

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Over a copy of the demo's catalog, after `change` has been run on that.
async fn demo_engine(change: &str) -> Arc<Engine> {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("lake.sqlite");
    std::fs::copy(in_checkout("examples/demo/lake/lake.sqlite"), &file).unwrap();
    rusqlite::Connection::open(&file).unwrap().execute_batch(change).unwrap();
    let source = Source::parse(file.to_str().unwrap(), &Default::default()).unwrap();
    let location = Location::in_store("the demo", Arc::new(InMemory::new()));
    import(&source, &location, Arc::new(())).await.unwrap();
    let data_path = Some(in_checkout("examples/demo/lake/data").to_str().unwrap().to_owned());
    let catalog = Catalog::open(&location, CatalogOptions { data_path, ..Default::default() });
    Engine::new(catalog.await.unwrap(), EngineOptions::default()).await.unwrap()
}

/// Each row's values with a space between them, sorted.
async fn rows(engine: &Engine, step: Arc<dyn ExecutionPlan>) -> Vec<String> {
    let mut rows = Vec::new();
    for batch in collect(step, engine.planners.task_context(Effort::Heavy)).await.unwrap() {
        for row in 0..batch.num_rows() {
            let values = batch.columns().iter().map(|own| array_value_to_string(own, row).unwrap());
            rows.push(values.collect::<Vec<_>>().join(" "));
        }
    }
    rows.sort();
    rows
}
