//! Runs the scripts in `tests/golden`, each of which records what one stage makes of a statement.
//!
//! `UPDATE_GOLDEN=1 cargo test golden` records them anew; read the difference before you commit it.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::physical_plan::displayable;
use datafusion::sql::sqlparser::ast::{Expr, TableFactor};
use sqllogictest::{
    AsyncDB, DBOutput, DefaultColumnType, Runner, default_column_validator, default_normalizer,
    default_validator,
};

use super::{demo_engine, in_checkout};
use crate::engine::Engine;
use crate::engine::plan::bind;
use crate::error::{Result, bail};
use crate::sql::optimize::{Effort, physical_plans};
use crate::sql::parse::{Statement, parse};
use crate::sql::resolve::{Environment, Macro, OutputColumn, TableColumns, resolve};
use crate::sql::session::{Dialect, Session};
use crate::types::LakeType;
use crate::types::value::Value;

#[derive(Clone)]
enum Stage {
    Parse,
    Resolve,
    Optimize(Arc<Engine>),
}

/// The tables that `resolve.slt` lists.
struct Tables;

impl Environment for Tables {
    fn table(&self, reference: &TableFactor) -> Result<TableColumns> {
        let written = reference.to_string();
        let name = written.rsplit('.').next().unwrap();
        let labels: &[&str] = match name {
            "t" => &["id", "n"],
            "u" => &["id", "Name"],
            "customer" => &["id", "address", "token"],
            "orders" => &["id", "customer"],
            _ => bail!(NotFound, "table {name} does not exist"),
        };
        let column = |&label: &&str| OutputColumn {
            label: label.into(),
            planned: label.to_ascii_lowercase(),
            field_path: None,
            lake_type: match label {
                "address" => LakeType::Struct([("City".into(), LakeType::Unknown)].into()),
                "token" => LakeType::Scalar("uuid".into()),
                _ => LakeType::Scalar("int32".into()),
            },
        };
        let path = ["lake", "main", name].map(String::from).into();
        Ok(TableColumns { path, columns: labels.iter().map(column).collect(), hidden: Vec::new() })
    }

    fn is_aggregate(&self, function: &str) -> bool {
        ["count", "max", "sum"].contains(&function)
    }

    fn is_volatile(&self, function: &str) -> bool {
        function == "random"
    }

    fn check_function(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn find_macro(&self, _: &[String], _: &str) -> Option<&Macro> {
        None
    }

    fn dialect(&self) -> Dialect {
        Dialect::DataFusion
    }

    fn evaluate(&self, constant: Expr) -> Result<(Value, DataType)> {
        bail!(Unsupported, "{constant} needs an engine")
    }
}

impl Stage {
    async fn output(&self, sql: &str) -> Result<String> {
        let parsed = parse(sql, Default::default())?;
        Ok(match (self, parsed.statement) {
            (Self::Parse, Statement::Query(query)) => query.to_string(),
            (Self::Parse, Statement::DescribeQuery(query)) => format!("describe {query}"),
            (Self::Resolve, Statement::Query(mut query)) => {
                let columns = resolve(&mut query, &Tables)?;
                let labels: Vec<_> = columns.into_iter().map(|column| column.label).collect();
                format!("{query}\nlabels: {}", labels.join(", "))
            }
            (Self::Optimize(engine), statement) => {
                let binder = engine.binder(&Session::default()).await?;
                let plan = [bind(&binder, &statement).await?.plan];
                let (effort, _) =
                    physical_plans(&engine.planners, &binder.context, &plan, false).await?;
                // The steps of a heavy plan depend on the machine's cores, so the plan for one is shown.
                let for_one_core = effort == Effort::Heavy;
                let (_, steps) =
                    physical_plans(&engine.planners, &binder.context, &plan, for_one_core).await?;
                format!("{effort:?}\n{}", displayable(steps[0].as_ref()).indent(false))
                    .replace("  ", ". ")
            }
            (_, other) => format!("{other:?}"),
        })
    }
}

#[async_trait::async_trait]
impl AsyncDB for Stage {
    type Error = std::io::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> std::io::Result<DBOutput<DefaultColumnType>> {
        let text = self.output(sql).await.unwrap_or_else(|e| format!("{:?}: {e}", e.kind));
        let rows = text.lines().map(|line| vec![line.to_owned()]).collect();
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Text], rows })
    }

    async fn shutdown(&mut self) {}
}

async fn check(stage: Stage, script: &str) {
    let path = in_checkout(&format!("tests/golden/{script}.slt"));
    let mut runner = Runner::new(|| std::future::ready(Ok(stage.clone())));
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        runner
            .update_test_file(
                &path,
                " ",
                default_validator,
                default_normalizer,
                default_column_validator,
            )
            .await
            .unwrap();
    }
    if let Err(error) = runner.run_file_async(path).await {
        panic!("{}", error.display(false));
    }
}

#[tokio::test]
async fn parsing_gives_what_is_recorded() {
    check(Stage::Parse, "parse").await;
}

#[tokio::test]
async fn resolving_gives_what_is_recorded() {
    check(Stage::Resolve, "resolve").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn optimizing_gives_what_is_recorded() {
    check(Stage::Optimize(demo_engine("").await), "optimize").await;
}
