//! arrow-flight's Rust client against `lakeflight demo`: the files in `tests/sql`, and the calls
//! that SQL text cannot make.
#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow_flight::FlightInfo;
use arrow_flight::error::{FlightError, Result};
use arrow_flight::sql::client::FlightSqlServiceClient;
use arrow_flight::sql::{CommandGetTables, SqlInfo};
use futures::TryStreamExt;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use tonic::transport::{Channel, Endpoint};

struct Demo {
    process: Child,
    url: String,
}

impl Demo {
    fn start() -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lakeflight"));
        command.env_clear().args([
            "demo",
            "--listen",
            "127.0.0.1:0",
            "--user",
            "reader",
            "--password",
            "secret",
        ]);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url: line.replace("Listening on grpc", "http") }
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

struct Client(FlightSqlServiceClient<Channel>);

impl Client {
    async fn log_in(url: String) -> Result<Self> {
        let mut client =
            FlightSqlServiceClient::new(Endpoint::new(url).unwrap().connect().await.unwrap());
        client.handshake("reader", "secret").await?;
        Ok(Self(client))
    }

    /// Also checks that the stream has the schema that was advertised.
    async fn fetch(&mut self, info: FlightInfo) -> Result<Vec<Vec<String>>> {
        let ticket = info.endpoint[0].ticket.clone().unwrap();
        let batches: Vec<RecordBatch> = self.0.do_get(ticket).await?.try_collect().await?;
        let (schema, options, mut rows) =
            (info.try_decode_schema()?, FormatOptions::default().with_null("NULL"), Vec::new());
        for batch in batches {
            assert_eq!(*batch.schema(), schema);
            let columns: Vec<_> = batch
                .columns()
                .iter()
                .map(|c| ArrayFormatter::try_new(c, &options).unwrap())
                .collect();
            rows.extend(
                (0..batch.num_rows())
                    .map(|row| columns.iter().map(|c| c.value(row).to_string()).collect()),
            );
        }
        Ok(rows)
    }
}

#[async_trait::async_trait]
impl AsyncDB for Client {
    type Error = std::io::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> std::io::Result<DBOutput<DefaultColumnType>> {
        let rows = async {
            let info = self.0.execute(sql.to_owned(), None).await?;
            self.fetch(info).await
        };
        match rows.await {
            Ok(rows) => Ok(DBOutput::Rows { types: Vec::new(), rows }),
            Err(FlightError::Tonic(status)) => {
                Err(std::io::Error::other(format!("{:?}: {}", status.code(), status.message())))
            }
            Err(other) => panic!("{other}"),
        }
    }

    async fn shutdown(&mut self) {}
}

#[tokio::test]
async fn sqllogictest_files_pass() {
    let (demo, mut failures) = (Demo::start(), Vec::new());
    let files: Vec<_> =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql")).unwrap().collect();
    assert!(!files.is_empty());
    for file in files {
        let mut runner = Runner::new(async || Ok(Client::log_in(demo.url.clone()).await.unwrap()));
        for record in sqllogictest::parse_file(file.unwrap().path()).unwrap() {
            failures.extend(
                runner.run_async(record).await.err().map(|error| error.display(false).to_string()),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn the_rust_client_lists_prepares_and_binds() -> Result<()> {
    let demo = Demo::start();
    let mut client = Client::log_in(demo.url.clone()).await?;
    let info = client.0.get_sql_info(vec![SqlInfo::FlightSqlServerName]).await?;
    assert_eq!(client.fetch(info).await?, [["0", "{string_value=Lakeflight}"]]);
    let in_web =
        CommandGetTables { db_schema_filter_pattern: Some("w_b".into()), ..Default::default() };
    let info = client.0.get_tables(in_web).await?;
    assert_eq!(
        client.fetch(info).await?,
        [["lake", "web", "page_views", "TABLE"], ["lake", "web", "slow_pages", "VIEW"]]
    );

    let transaction = client.0.begin_transaction().await?;
    let sql = "SELECT max(snapshot_id) FROM ducklake.snapshots AT (VERSION => ?)";
    let mut prepared = client.0.prepare(sql.into(), Some(transaction)).await?;
    prepared.set_parameters(RecordBatch::try_from_iter([(
        "at",
        Arc::new(Int64Array::from(vec![9, 4])) as ArrayRef,
    )])?)?;
    let info = prepared.execute().await?;
    assert_eq!(client.fetch(info).await?, [["9"], ["4"]]);
    prepared.close().await?;

    let refusal =
        client.0.execute_update("DELETE FROM sales.orders".into(), None).await.unwrap_err();
    assert!(refusal.to_string().contains("read-only"), "{refusal}");
    Ok(())
}
