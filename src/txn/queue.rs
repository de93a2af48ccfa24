//! Group commit. Whatever has queued up while one batch was committing makes the next: a snapshot for each
//! intent, and one durable write for all.

use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};

use super::commit::{Purpose, Snapshot, apply};
use super::draft::Draft;
use super::intent::Intent;
use super::linger::Linger;
use super::memory::{Memory, Remembering};
use super::target::Target;
use crate::error::{Error, ErrorKind, Result, error};
use crate::format::tables::SNAPSHOT;

const MAX_BATCH: usize = 256;
/// How long a batch goes on trying while its target is down or locked.
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The snapshot that an intent made, if it made one.
type Outcome = Result<Option<i64>>;
type Waiting = (Intent, oneshot::Sender<Outcome>);

#[derive(Clone)]
pub struct Committer(mpsc::UnboundedSender<Waiting>);

pub struct Queue {
    waiting: mpsc::UnboundedReceiver<Waiting>,
    /// Taken from `waiting` for the next batch.
    gathered: Vec<Waiting>,
    linger: Linger,
    memory: Memory,
}

pub struct Batch(Vec<Waiting>);

/// The outcomes of a batch, of which its callers have not heard yet.
pub struct Settled(Vec<(Outcome, oneshot::Sender<Outcome>)>);

/// A commit whose reply has not come.
struct Sent {
    /// Its last snapshot, if it has any.
    last: Option<Snapshot>,
    outcomes: Vec<Outcome>,
}

impl Committer {
    pub fn with_queue() -> (Self, Queue) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (gathered, memory) = (Vec::new(), Memory::default());
        let linger = Linger::new(Instant::now());
        (Self(sender), Queue { waiting: receiver, gathered, linger, memory })
    }

    /// `Ok` means durable. Any error but `OutcomeUnknown` means that nothing was committed.
    pub async fn commit(&self, intent: Intent) -> Outcome {
        let (reply, outcome) = oneshot::channel();
        self.0
            .send((intent, reply))
            .map_err(|_| error!(Unavailable, "the server commits no more"))?;
        outcome.await.unwrap_or_else(|_| Err(unknown("the server is stopping")))
    }
}

impl Queue {
    /// `None` when no committer is left. Dropping the future loses nothing.
    pub async fn next_batch(&mut self) -> Option<Batch> {
        if self.gathered.is_empty() && !self.gather().await {
            return None;
        }
        if let Some((writers, deadline)) = self.linger.awaited(Instant::now()) {
            let company = async { while self.gathered.len() < writers && self.gather().await {} };
            if tokio::time::timeout_at(deadline.into(), company).await.is_err() {
                self.linger.note_wait_in_vain(Instant::now());
            }
        }
        Some(Batch(std::mem::take(&mut self.gathered)))
    }

    async fn gather(&mut self) -> bool {
        let room = MAX_BATCH - self.gathered.len();
        self.waiting.recv_many(&mut self.gathered, room).await > 0
    }

    pub fn is_empty(&self) -> bool {
        self.gathered.is_empty() && self.waiting.is_empty()
    }

    /// Every batch must go to the same lake.
    pub async fn commit(&mut self, batch: Batch, target: &mut dyn Target) -> Settled {
        let ((intents, replies), memory): ((Vec<_>, Vec<_>), _) =
            (batch.0.into_iter().unzip(), &mut self.memory);
        let start = Instant::now();
        let outcomes = match commit_together(target, memory, &intents).await {
            Ok(outcomes) => outcomes,
            // The target may have refused all for what one of them holds.
            Err(error)
                if intents.len() > 1
                    && !matches!(
                        error.kind,
                        ErrorKind::Unavailable | ErrorKind::OutcomeUnknown | ErrorKind::Fenced
                    ) =>
            {
                let mut outcomes = Vec::new();
                for alone in intents.chunks(1) {
                    outcomes.extend(
                        commit_together(target, memory, alone)
                            .await
                            .unwrap_or_else(|own| vec![Err(own)]),
                    );
                }
                outcomes
            }
            Err(error) => vec![Err(error); intents.len()],
        };
        let writers = (intents.len() + self.waiting.len()).min(MAX_BATCH);
        self.linger.note_commit(writers, start, Instant::now());
        Settled(outcomes.into_iter().zip(replies).collect())
    }
}

impl Settled {
    pub fn acknowledge(self) {
        self.0.into_iter().for_each(|(outcome, reply)| drop(reply.send(outcome)));
    }
}

async fn commit_together(
    target: &mut dyn Target,
    memory: &mut Memory,
    intents: &[Intent],
) -> Result<Vec<Outcome>> {
    let (deadline, mut pause, mut sent) =
        (Instant::now() + PATIENCE, Duration::from_millis(10), None);
    loop {
        let attempted = attempt(target, memory, intents, &mut sent).await;
        target.roll_back().await;
        match attempted {
            Err(error) if error.kind == ErrorKind::Unavailable && Instant::now() < deadline => {
                tracing::warn!(%error, "cannot commit; trying again");
            }
            Err(error) if sent.is_some() => return Err(unknown(&error.message)),
            Err(error) => return Err(error.context("nothing was committed")),
            Ok(outcomes) => return Ok(outcomes),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// `sent` is set for as long as a commit may have happened. After an error, `memory` is empty.
async fn attempt(
    target: &mut dyn Target,
    memory: &mut Memory,
    intents: &[Intent],
    sent: &mut Option<Sent>,
) -> Result<Vec<Outcome>> {
    let mut known = std::mem::take(memory);
    if !target.begin().await? {
        known = Memory::default();
    }
    let first = match known.head {
        Some(head) => head,
        None => target.head().await?,
    };
    // Edits that make no snapshot can be made twice.
    if let Some(Sent { last: Some(own), outcomes }) = sent
        && first.id >= own.id
    {
        match target.read(&SNAPSHOT, vec![vec![own.id]]).await?.first().map(Snapshot::of) {
            Some(found) if found == *own => return Ok(std::mem::take(outcomes)),
            Some(_) => {}
            None => return Err(error!(NotReady, "snapshot {} has expired since", own.id)),
        }
    }
    *sent = None;
    let stored = Remembering { stored: &*target, memory: known.into() };
    let (mut draft, mut head, mut outcomes) = (Draft::new(&stored), first, Vec::new());
    for Intent { steps, authorship } in intents {
        match apply(&mut draft, head, steps, authorship, Purpose::Commit).await {
            Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
            applied => outcomes.push(
                applied.map(|new| (std::mem::replace(&mut head, new) != new).then_some(new.id)),
            ),
        }
    }
    let edits = draft.into_edits();
    let known = stored.memory.into_inner().after(&edits, head);
    let committed = if edits.groups.is_empty() { Ok(()) } else { target.commit(edits).await };
    if committed.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
        *sent =
            Some(Sent { last: Some(head).filter(|own| *own != first), outcomes: outcomes.clone() });
    }
    committed?;
    *memory = known;
    Ok(outcomes)
}

fn unknown(cause: &str) -> Error {
    error!(
        OutcomeUnknown,
        "the commit may or may not have happened, so look before you repeat it: {cause}"
    )
}
