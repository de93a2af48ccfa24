//! The request that makes a new file appear in its store.
//!
//! It goes on when its future is dropped, on a thread or in the bucket. So the file of a stopped write may appear after
//! that write has erased its files, and must be erased again once the store has answered.

use std::pin::pin;

use tokio::sync::{Semaphore, oneshot};

use crate::error::{Result, error};
use crate::metering::unmetered_now;

/// The memory of requests whose write has stopped counts for no query. Any past this are dropped, and may leave an orphan.
const MAX_ABANDONED_MIB: usize = 128;

static ABANDONED_MIB: Semaphore = Semaphore::const_new(MAX_ABANDONED_MIB);

/// The output of `request`, which holds at most `bytes`. If nobody waits for that by then, `undo` follows it.
pub async fn send_or_undo<T: Send + 'static>(
    request: impl Future<Output = T> + Send + 'static,
    bytes: usize,
    undo: impl Future<Output = ()> + Send + 'static,
) -> Result<T> {
    let (mut answer, answered) = oneshot::channel();
    let sending = async move {
        let mut request = pin!(request);
        let output = tokio::select! {
            output = &mut request => output,
            () = answer.closed() => {
                let mib = bytes.div_ceil(1 << 20).min(MAX_ABANDONED_MIB);
                let Ok(_room) = ABANDONED_MIB.try_acquire_many(mib as u32) else { return };
                request.await
            }
        };
        if answer.send(output).is_err() {
            undo.await;
        }
    };
    unmetered_now(|| drop(tokio::spawn(sending)));
    answered.await.map_err(|_| error!(Internal, "a request to the store ended with no answer"))
}
