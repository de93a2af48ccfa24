//! From what a statement or a transaction has done to a durable snapshot.
//!
//! A write first puts its files in the lake. What is left is an [`Intent`]: a list of [`Step`]s, each with
//! what it relies on, such as "delete positions 3 and 9 of file 7, which has no delete file". An intent has
//! no lasting ids, so it fits any head at which its steps still hold.
//!
//! One function, [`commit::apply`], checks an intent against the rows and turns it into edits of them. It
//! has three callers:
//!
//! - The [`Queue`] runs it for a batch of intents under a [`Target`]'s lock, and commits all their snapshots
//!   at once.
//! - [`preview`] runs it on the newest state, and lays the edits over that. So a transaction reads its own
//!   writes, and hears of a conflict at its next statement.
//! - [`apply_temporary`] runs it on a session's temporary tables, which no target ever sees.

mod bounds;
mod commit;
mod draft;
mod intent;
mod linger;
mod memory;
mod new_lake;
mod owned;
mod queue;
mod session;
mod target;

pub use draft::Draft;
pub use draft::definition::{Definition, PartitionKey, SortKey};
pub use intent::{
    Authorship, ColumnStats, DeleteForm, FileDelete, FlushedDeletes, InlinedRow, InlinedVersion,
    Intent, MacroForm, MappedName, NewDataFile, NewDeleteFile, NewFile, NewObject, ObjectKind,
    SeenFile, Step, TableRef,
};
pub use new_lake::{new_lake, new_uuid};
pub use owned::OwnedTarget;
pub use queue::{Committer, Queue};
pub use session::{apply_temporary, preview};
pub use target::SourceTarget;

/// The key of the tag that lists all that a view may read, if its maker could not read everything.
pub const VIEW_READS_TAG: &str = "lakeflight_reads";
