//! A scan's work as plain data, shared out among partitions.

use prost::Message;

use crate::lake::files::DataFile;

/// Less work than this is not worth a partition of its own.
const MIN_PARTITION_BYTES: u64 = 1 << 20;
/// What opening a file costs, in bytes read.
const OPEN_COST_BYTES: u64 = 16 << 10;
/// Enough for a bucket's latencies to overlap within a task, and few enough that a partition that
/// has finished can take tasks from another.
const MAX_TASK_FILES: usize = 64;

/// What DataFusion takes for one file. Reading it needs no row of the catalog.
#[derive(Clone, PartialEq, Message)]
pub struct ScanTask {
    /// Whether the table's inlined rows come first. One task of a scan has them.
    #[prost(bool, tag = 1)]
    pub has_inlined_rows: bool,
    #[prost(message, repeated, tag = 2)]
    pub files: Vec<FileTask>,
}

/// The row groups of a file that start in a range of its bytes.
#[derive(Clone, PartialEq, Message)]
pub struct FileTask {
    #[prost(message, required, tag = 1)]
    pub data: DataFile,
    #[prost(uint64, tag = 2)]
    pub start: u64,
    #[prost(uint64, tag = 3)]
    pub end: u64,
}

/// The tasks of each partition. There is always at least one.
pub fn plan_tasks(files: Vec<DataFile>, max_partitions: usize) -> Vec<Vec<ScanTask>> {
    let tasks_of = |files: Vec<FileTask>| {
        let count = files.len().div_ceil(MAX_TASK_FILES).max(1);
        let mut files = files.into_iter();
        let task = |_| ScanTask {
            has_inlined_rows: false,
            files: files.by_ref().take(MAX_TASK_FILES).collect(),
        };
        (0..count).map(task).collect::<Vec<_>>()
    };
    let mut partitions: Vec<_> =
        assign_to_partitions(files, max_partitions).into_iter().map(tasks_of).collect();
    partitions[0][0].has_inlined_rows = true;
    partitions
}

/// Gives each partition an equal run of bytes, cutting a large file where a run ends.
fn assign_to_partitions(files: Vec<DataFile>, max_partitions: usize) -> Vec<Vec<FileTask>> {
    let costs = files.iter().map(|file| file.file.size.saturating_add(OPEN_COST_BYTES));
    let total = costs.fold(0, u64::saturating_add);
    let count = (total / MIN_PARTITION_BYTES).clamp(1, max_partitions as u64);
    let share = total.div_ceil(count).max(1);
    let mut partitions = vec![Vec::new(); count as usize];
    let mut assigned: u64 = 0;
    for file in files {
        let (size, mut start) = (file.file.size, 0);
        loop {
            let index = (assigned / share).min(count - 1);
            let room = share - assigned % share;
            let cuts = size > MIN_PARTITION_BYTES && index < count - 1 && size - start > room;
            let end = if cuts { start + room } else { size };
            partitions[index as usize].push(FileTask { data: file.clone(), start, end });
            assigned = assigned.saturating_add(end - start);
            start = end;
            if !cuts {
                break;
            }
        }
        assigned = assigned.saturating_add(OPEN_COST_BYTES);
    }
    partitions
}
