//! Who is calling, and how they prove it.
//!
//! A client sends a password once. [`Login`] checks it against the flags or the users file, and gives
//! back a signed token, which any replica with the same key accepts. Either proof yields the
//! [`Principal`] that the engine runs a statement for.

mod login;
mod principal;
mod tokens;
mod users_file;

pub use login::{Login, LoginOptions};
pub use principal::Principal;
pub use tokens::{Claims, Revision, Signer};
pub use users_file::add_user;
