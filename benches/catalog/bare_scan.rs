//! Prints the benchmark's unit, one scan: the seconds that one thread takes to scan a catalog's file rows
//! in SlateDB, decoding nothing. The allocator and the scan options are the server's.

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use object_store::local::LocalFileSystem;
use slatedb::config::ScanOptions;
use slatedb::{DbReader, DbReaderMode};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const DATA_FILE_TAG: u8 = 0x4B;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let directory = std::env::args().nth(1).ok_or("usage: bare_scan CATALOG_DIRECTORY")?;
    let store = Arc::new(LocalFileSystem::new_with_prefix(directory)?);
    let reader =
        DbReader::builder("", store).with_reader_mode(DbReaderMode::FollowLatest).build().await?;
    let options =
        ScanOptions { read_ahead_bytes: 2 << 20, max_fetch_tasks: 2, ..ScanOptions::default() };

    let (start, mut rows) = (Instant::now(), 0);
    let mut scan =
        reader.scan_with_options(&[DATA_FILE_TAG][..]..&[DATA_FILE_TAG + 1][..], &options).await?;
    while scan.next().await?.is_some() {
        rows += 1;
    }
    println!("{} {rows}", start.elapsed().as_secs_f64());
    Ok(())
}
