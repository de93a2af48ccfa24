use std::alloc::System;
use std::hint::black_box;

use tokio::sync::{Mutex, oneshot};

use super::*;

#[global_allocator]
static ALLOCATOR: MeteredAllocator<System> = MeteredAllocator(System);

/// The ceiling is for all accounts of the process, so the tests that reach it take turns.
static TURN: Mutex<()> = Mutex::const_new(());
const GIB: usize = 1 << 30;

/// Counted in full, but never touched.
fn block(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes))
}

fn stop<T>(outcome: Result<T, Interruption>) -> Option<Stop> {
    match outcome {
        Err(Interruption::Stopped(reason)) => Some(reason),
        _ => None,
    }
}

#[tokio::test]
async fn an_account_holds_what_is_still_allocated_whoever_frees_it() {
    let account = Account::open(usize::MAX).unwrap();
    let work = async {
        let mut grown = block(10);
        grown.reserve_exact(100_000);
        drop(block(70_000));
        (grown, unmetered(async { block(5000) }).await, uninterrupted(async { block(7) }).await)
    };
    let blocks = account.run(work).await.ok().unwrap();
    assert_eq!(account.bytes(), 100_007);
    std::thread::spawn(|| drop(blocks)).join().unwrap();
    assert_eq!(account.bytes(), 0);
}

#[tokio::test]
async fn a_block_past_the_ceiling_is_refused_and_the_query_can_start_again() {
    let _turn = TURN.lock().await;
    let account = Account::open(GIB).unwrap();
    let outcome = account.run(async { [block(GIB / 2), block(1 << 50)] }).await;
    assert_eq!(stop(outcome), Some(Stop::OutOfMemory));
    assert!(account.bytes() < 1000);
    account.resume();
    assert!(account.run(async { block(GIB / 2) }).await.is_ok());
}

#[tokio::test]
async fn the_largest_account_is_stopped_even_while_it_waits() {
    let _turn = TURN.lock().await;
    let (large, small) = (Account::open(GIB).unwrap(), Account::open(GIB).unwrap());
    let (holding, held) = oneshot::channel();
    let stalled = tokio::spawn(async move {
        let work = async {
            let _block = block(GIB / 4 * 3);
            holding.send(()).unwrap();
            std::future::pending::<()>().await;
        };
        stop(large.run(work).await)
    });
    held.await.unwrap();
    assert!(small.run(async { block(GIB / 2) }).await.is_ok());
    assert_eq!(stalled.await.unwrap(), Some(Stop::OutOfMemory));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_stop_ends_a_spawned_loop_that_never_yields() {
    let account = Account::open(usize::MAX).unwrap();
    let (starting, started) = oneshot::channel();
    let endless = async move {
        starting.send(()).unwrap();
        loop {
            block(8);
        }
    };
    account.run(async { drop(tokio::spawn(inherit(endless))) }).await.ok().unwrap();
    started.await.unwrap();
    account.stop(Stop::TimedOut);
    account.tasks_ended().await;
    account.resume();
    assert_eq!(stop(account.run(async {}).await), Some(Stop::TimedOut));
}

#[tokio::test]
async fn uninterrupted_work_gets_its_memory_and_the_query_fails_afterwards() {
    let (account, mut finished) = (Account::open(usize::MAX).unwrap(), false);
    let work = uninterrupted(async {
        account.stop(Stop::Cancelled);
        finished = block(1 << 20).capacity() > 0;
    });
    assert_eq!(stop(account.run(work).await), Some(Stop::Cancelled));
    assert!(finished);
}
