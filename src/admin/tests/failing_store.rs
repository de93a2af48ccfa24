//! An object store with outages, errors, delays, and writes that succeed but lose their reply.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

#[derive(Debug)]
pub struct FailingStore {
    pub sound: Arc<InMemory>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    random: StdRng,
    /// How many more requests the current outage fails. It outlasts SlateDB's retries.
    outage: u32,
    counts: Counts,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub errors: u32,
    pub delays: u32,
    pub lost_replies: u32,
}

impl FailingStore {
    pub fn new(sound: Arc<InMemory>, seed: u64) -> Arc<Self> {
        let state =
            State { random: StdRng::seed_from_u64(seed), outage: 0, counts: Counts::default() };
        Arc::new(Self { sound, state: Mutex::new(state) })
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts
    }

    /// How long the request waits, unless it fails.
    fn roll(&self) -> Result<Duration> {
        let mut state = self.state.lock();
        let roll = state.random.random_range(0..1000);
        if state.outage > 0 || roll < 10 {
            state.outage = state.outage.saturating_sub(1);
            state.counts.errors += 1;
            return Err(failure());
        }
        state.counts.delays += u32::from(roll > 900);
        Ok(Duration::from_millis(roll.max(900) - 900) / 10)
    }

    async fn request(&self) -> Result<()> {
        tokio::time::sleep(self.roll()?).await;
        Ok(())
    }

    /// Decides the fate of a write: `(reaches the store, is acknowledged)`.
    fn write_fate(&self) -> (bool, bool) {
        let mut state = self.state.lock();
        let roll = state.random.random_range(0..100);
        if roll < 6 {
            state.outage = 6;
        }
        let fate = (roll >= 3, roll >= 12);
        state.counts.lost_replies += u32::from(fate == (true, false));
        fate
    }
}

fn failure() -> Error {
    Error::Generic { store: "failing", source: "injected fault".into() }
}

impl fmt::Display for FailingStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a failing store")
    }
}

#[async_trait]
impl ObjectStore for FailingStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.request().await?;
        match self.write_fate() {
            (false, _) => Err(failure()),
            (true, false) => self.sound.put_opts(path, payload, options).await.and(Err(failure())),
            (true, true) => self.sound.put_opts(path, payload, options).await,
        }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.request().await?;
        self.sound.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.request().await?;
        self.sound.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.sound.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.roll()
            .map_or_else(|error| stream::iter([Err(error)]).boxed(), |_| self.sound.list(prefix))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.request().await?;
        self.sound.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.request().await?;
        self.sound.copy_opts(from, to, options).await
    }
}
