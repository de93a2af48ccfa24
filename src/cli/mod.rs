//! The command line: arguments, progress and printing.
//!
//! Each command checks its [`arguments`], calls one of the layers below, and prints what came back.
//! An error ends the program with one line on standard error and the status 1.

mod arguments;
mod demo;
mod maintain;
mod output;
mod policy;
mod progress;
mod serve;
mod shell;
mod targets;
mod writable;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use tokio::runtime::Builder;
use tracing_subscriber::EnvFilter;

use crate::access::{Claims, Signer, add_user, revoke_token};
use crate::engine::{start_runtime, start_thread};
use crate::error::{ErrorKind, Result, error};
use crate::flight::client::Client;
use crate::store::one_line;
use arguments::{Arguments, Command, LogFormat, PolicyCommand};
use output::say;

/// Outside of queries, so many threads of a runtime may read and write local files. SlateDB asks for hundreds of files at once,
/// and each thread that it got would keep a heap of its own.
const FILE_THREADS: usize = 16;

/// Runs the `lakeflight` program with this process's arguments.
pub fn main() -> ExitCode {
    let Arguments { command } =
        Arguments::try_parse().unwrap_or_else(|error| targets::without_secrets(error).exit());
    start_logging(&command);
    // SAFETY: ignoring a signal installs no handler. A write past a limit on file size now fails
    // with an error, as on a full disk, where the signal would end the process without a word.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    // The main thread's stack is too small to plan deeply nested SQL.
    let thread = start_thread("lakeflight", || {
        let runtime =
            start_runtime(Builder::new_multi_thread().max_blocking_threads(FILE_THREADS))?;
        let outcome = runtime.block_on(run(command));
        runtime.shutdown_background();
        outcome
    });
    match thread.and_then(|thread| {
        thread.join().unwrap_or_else(|_| Err(error!(Internal, "it met a fault")))
    }) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.kind == ErrorKind::OutputClosed => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("lakeflight: {}", one_line(&error));
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Demo { server } => demo::run(server).await,
        Command::Serve(arguments) => serve::run(arguments).await,
        Command::Sql(arguments) => shell::run(arguments).await,
        Command::Import { source, catalog, flags } => {
            maintain::import(&source, &flags, &catalog).await
        }
        Command::Init { catalog, data_path } => maintain::init(&catalog, &data_path).await,
        Command::Promote { catalog, yes } => maintain::promote(&catalog, yes).await,
        Command::Export { catalog, source, flags } => {
            maintain::export(&catalog, &source, &flags).await
        }
        Command::Verify { catalog, data_path, orphans, format } => {
            maintain::verify(&catalog, data_path, orphans, format).await
        }
        Command::Repair { catalog, yes } => maintain::repair(&catalog, yes).await,
        Command::Upgrade { catalog, yes } => maintain::upgrade(&catalog, yes).await,
        Command::Backup { catalog, file } => maintain::backup(&catalog, &file).await,
        Command::Restore { file, catalog } => maintain::restore(&file, &catalog).await,
        Command::AddUser { file, name } => {
            targets::check("FILE", &file)?;
            add_user(&file, &name, &read_password()?)?;
            say!("{name} can now log in to a server that has --users-file {}", file.display())
        }
        Command::Token { name, token_key, token_lifetime } => {
            say!(
                "{}",
                Signer::new(token_key.as_bytes())?.token(&Claims::new(&name, token_lifetime))
            )
        }
        Command::RevokeToken { file } => {
            targets::check("FILE", &file)?;
            let user = revoke_token(&file, &read_secret("Token: ")?)?;
            say!(
                "servers that have --revoked-tokens {} now refuse that token of {user}",
                file.display()
            )
        }
        Command::Policy(PolicyCommand::Check(arguments)) => policy::check(arguments).await,
        Command::Health { url, tls, service } => {
            Client::connect(&url, tls.read()?).await?.check_health(service).await?;
            say!("SERVING")
        }
    }
}

/// `RUST_LOG` overrides the levels. SlateDB's own messages repeat what our errors say.
fn start_logging(command: &Command) {
    let (level, format) = match command {
        Command::Demo { server } => ("warn", server.log_format),
        Command::Serve(arguments) => ("info", arguments.server.log_format),
        _ => ("warn", LogFormat::Text),
    };
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new(format!("lakeflight={level}")));
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false);
    match format {
        LogFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
}

fn read_password() -> Result<String> {
    read_secret("Password: ")
}

fn read_secret(prompt: &str) -> Result<String> {
    let password = match std::io::stdin().is_terminal() {
        true => rpassword::prompt_password(prompt),
        false => std::io::read_to_string(std::io::stdin()),
    };
    let password = password.map_err(|e| error!(Invalid, "cannot read standard input: {e}"))?;
    Ok(password.trim_start_matches('\u{feff}').lines().next().unwrap_or_default().to_owned())
}
