//! SQLite's read lock, which keeps the lake's writers from committing unless the file is in WAL
//! mode. DuckDB gives up on a commit after five seconds, so the lock is never held for three.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};

use crate::error::{Result, bail};

/// Leaves half a second to notice that the time is up, and to let go.
pub const LONGEST_LOCK: Duration = Duration::from_millis(2500);
const PAGES_PER_STEP: i32 = 64;
/// How often a copy begins again, because a writer committed in the middle of it.
const MAX_RESTARTS: usize = 2;
const INTERRUPT_EVERY: Duration = Duration::from_millis(10);

/// Times the lock of a transaction, and logs that time when it is dropped.
pub struct ReadLock {
    taken: Instant,
    limit: Duration,
}

/// Interrupts whatever statement runs past the limit, until it is dropped.
pub struct Watchdog {
    _alive: mpsc::Sender<()>,
}

impl ReadLock {
    /// Begins a transaction, and reads, which takes the lock.
    pub fn take(connection: &Connection, limit: Duration) -> Result<Self> {
        connection.execute_batch("BEGIN")?;
        connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
        Ok(Self { taken: Instant::now(), limit })
    }

    pub fn is_overdue(&self) -> bool {
        self.taken.elapsed() >= self.limit
    }

    /// For a transaction that turns out to block nobody.
    pub fn forget(self) {
        std::mem::forget(self);
    }
}

impl Drop for ReadLock {
    fn drop(&mut self) {
        let lock_ms = self.taken.elapsed().as_millis() as u64;
        tracing::debug!(lock_ms, "released the SQLite source");
    }
}

impl Watchdog {
    pub fn start(connection: &Connection, limit: Duration) -> Self {
        let (statement, (alive, dropped)) = (connection.get_interrupt_handle(), mpsc::channel());
        std::thread::spawn(move || {
            // An interrupt between two statements is lost, so it is repeated.
            let mut wait = limit;
            while dropped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                statement.interrupt();
                wait = INTERRUPT_EVERY;
            }
        });
        Self { _alive: alive }
    }
}

/// A temporary copy of one state of `source`, whose transaction this ends.
///
/// While `lock` lasts, nothing can change. After that, each step locks only for itself, and SQLite
/// begins the copy again if a writer has committed since the last. `between_steps` runs before each.
pub fn copy(
    source: &Connection,
    lock: ReadLock,
    mut between_steps: impl FnMut(),
) -> Result<Connection> {
    // An empty name makes a temporary file, which goes even if the process is killed.
    let mut copy = Connection::open("")?;
    let backup = Backup::new(source, &mut copy)?;
    let (limit, mut lock, mut copied, mut restarts) = (lock.limit, Some(lock), 0, 0);
    loop {
        if let Some(_released) = lock.take_if(|lock| lock.is_overdue()) {
            source.execute_batch("COMMIT")?;
        }
        between_steps();
        match backup.step(PAGES_PER_STEP)? {
            StepResult::Done => break,
            StepResult::More => {}
            _ => bail!(Unavailable, "it is locked by a writer"),
        }
        let (before, progress) = (copied, backup.progress());
        copied = progress.pagecount - progress.remaining;
        if copied <= before {
            if restarts == MAX_RESTARTS {
                bail!(
                    Unavailable,
                    "it takes too long to copy between its writers' commits; switch it to WAL \
                     mode, in which a reader holds up nobody: sqlite3 FILE 'PRAGMA journal_mode=WAL'"
                );
            }
            // The pages read so far are now in the system's cache, so this try may be in time.
            restarts += 1;
            if lock.is_none() {
                lock = Some(ReadLock::take(source, limit)?);
            }
        }
    }
    if lock.is_some() {
        source.execute_batch("COMMIT")?;
    }
    drop(backup);
    Ok(copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A reader and a writer of a table of about a thousand pages. The writer waits for no lock.
    fn database() -> (tempfile::TempDir, Connection, Connection) {
        let directory = tempfile::tempdir().unwrap();
        let [reader, writer] =
            [(); 2].map(|()| Connection::open(directory.path().join("db")).unwrap());
        writer.busy_timeout(Duration::ZERO).unwrap();
        let fill = "PRAGMA synchronous = OFF; CREATE TABLE t AS
            WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
            SELECT 0 AS version, zeroblob(3000) AS padding FROM n";
        writer.execute_batch(fill).unwrap();
        (directory, reader, writer)
    }

    fn commit(writer: &Connection) -> bool {
        writer.execute_batch("UPDATE t SET version = version + 1").is_ok()
    }

    fn versions(copy: &Connection) -> (i64, i64) {
        let sql = "SELECT min(version), max(version) FROM t";
        copy.query_row(sql, [], |row| Ok((row.get(0)?, row.get(1)?))).unwrap()
    }

    #[test]
    fn writers_wait_for_a_copy_that_is_in_time() {
        let (_directory, reader, writer) = database();
        let lock = ReadLock::take(&reader, Duration::MAX).unwrap();
        let copy = copy(&reader, lock, || assert!(!commit(&writer))).unwrap();
        assert_eq!(versions(&copy), (0, 0));
        assert!(commit(&writer));
    }

    #[test]
    fn an_overdue_copy_lets_a_writer_in_and_still_holds_one_state() {
        let (_directory, reader, writer) = database();
        let (lock, mut steps) = (ReadLock::take(&reader, Duration::ZERO).unwrap(), 0);
        let commit_once = || {
            steps += 1;
            assert!(steps != 5 || commit(&writer));
        };
        assert_eq!(versions(&copy(&reader, lock, commit_once).unwrap()), (1, 1));
    }

    #[test]
    fn a_copy_that_writers_keep_interrupting_tells_of_wal_mode() {
        let (_directory, reader, writer) = database();
        let lock = ReadLock::take(&reader, Duration::ZERO).unwrap();
        let error = copy(&reader, lock, || assert!(commit(&writer))).unwrap_err();
        assert!(error.message.contains("WAL mode"), "{error}");
    }

    #[test]
    fn the_watchdog_ends_a_statement_that_would_never_end() {
        let (_directory, reader, _) = database();
        let _watchdog = Watchdog::start(&reader, Duration::ZERO);
        let endless = "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i FROM n)
            SELECT count(*) FROM n";
        let error =
            crate::error::Error::from(reader.query_row(endless, [], |_| Ok(())).unwrap_err());
        assert_eq!(error.kind, crate::error::ErrorKind::TimedOut);
    }
}
