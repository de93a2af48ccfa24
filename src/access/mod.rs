//! Who is calling, and how they prove it.
mod login;
mod principal;
mod tokens;
mod users_file;

pub use login::{Login, LoginOptions};
pub use principal::Principal;
pub use tokens::{Claims, Revision, Signer};
pub use users_file::add_user;
