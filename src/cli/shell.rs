//! `lakeflight sql`: one query, a script or a shell, against a catalog or a server.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::arguments::{ClientTlsFlags, ResultFormat, SqlArguments};
use super::output::{print_result, say};
use super::progress::Bar;
use super::serve::{in_memory, open_engine};
use super::targets;
use crate::engine::{Engine, EngineOptions, Planned, Request};
use crate::error::{ErrorKind, Result, error, printable};
use crate::flight::client::{Client, ClientTls, is_server_url};
use crate::flight::tls::{Certificates, Key};
use crate::source::Source;
use crate::sql::parse::{is_complete, split_script};
use crate::sql::session::Session;
use crate::sync::import;

const HISTORY_FILE: &str = ".lakeflight_history";
const HELP: &str = "End each statement with a semicolon. Try SHOW TABLES; and leave with Ctrl-D.";

enum Connection {
    Local(Arc<Engine>, Session),
    Remote(Box<Client>),
}

pub async fn run(arguments: SqlArguments) -> Result<()> {
    let mut connection = Connection::open(&arguments).await?;
    let script = match arguments.query {
        Some(query) => query,
        None if std::io::stdin().is_terminal() => {
            return connection.converse(arguments.format).await;
        }
        None => std::io::read_to_string(std::io::stdin())
            .map_err(|e| error!(Invalid, "cannot read the script, which must be UTF-8: {e}"))?,
    };
    connection.run_script(&script, arguments.format).await
}

impl Connection {
    async fn open(arguments: &SqlArguments) -> Result<Self> {
        let SqlArguments { target, user, password, lake, .. } = arguments;
        if is_server_url(target) {
            let mut client = Client::connect(target, arguments.tls.read()?).await?;
            let password = match password {
                None if user.is_some() && std::io::stdin().is_terminal() => super::read_password()?,
                given => given.clone().unwrap_or_default(),
            };
            if user.is_some() || !password.is_empty() {
                client.log_in(user.as_deref().unwrap_or_default(), &password).await?;
            }
            if let Some(dialect) = lake.dialect {
                drop(client.query(&format!("SET dialect = '{dialect}'")).await?);
            }
            return Ok(Self::Remote(Box::new(client)));
        }
        targets::check_data_path(lake.data_path.as_deref())?;
        let location = match Source::is_meant_by(target) {
            true => {
                let (source, location) = (targets::source(target, &lake.source)?, in_memory());
                import(&source, &location, Bar::new("Importing")).await.map(|_| location)?
            }
            false => targets::catalog(target)?,
        };
        Ok(Self::Local(
            open_engine(&location, lake, EngineOptions::default()).await?,
            Session::default(),
        ))
    }

    /// Stops at the first error.
    async fn run_script(&mut self, script: &str, format: ResultFormat) -> Result<()> {
        let parts = split_script(script)?;
        for part in &parts {
            self.run_statement(part.sql, format).await.map_err(|error| {
                match part.relocate(&error) {
                    Some(relocated) => relocated,
                    None if parts.len() == 1 || error.kind == ErrorKind::OutputClosed => error,
                    None => error.context(format_args!("the statement at line {}", part.line)),
                }
            })?;
        }
        Ok(())
    }

    async fn run_statement(&mut self, sql: &str, format: ResultFormat) -> Result<()> {
        let (schema, batches, note) = match self {
            Self::Remote(client) => client.query(sql).await?,
            Self::Local(engine, session) => {
                let request = Request { wants_note: true, ..engine.request(session, sql)? };
                match engine.plan(&request).await? {
                    Planned::Query(plan) => {
                        let (schema, note) = (plan.schema.clone(), plan.note.clone());
                        (schema, engine.execute(*plan)?, note)
                    }
                    Planned::Command(changed) => {
                        session.settings = changed;
                        return Ok(());
                    }
                }
            }
        };
        print_result(format, &schema, batches).await?;
        note.inspect(|note| eprintln!("note: {}", printable(note)));
        Ok(())
    }

    async fn converse(&mut self, format: ResultFormat) -> Result<()> {
        let unusable = |e| error!(Unavailable, "cannot use the terminal: {e}");
        let mut editor = DefaultEditor::new().map_err(unusable)?;
        // A shell is of use without a history too.
        let history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
        let _ = history.as_ref().map(|file| editor.load_history(file));
        say!("Lakeflight {}. {HELP}", env!("CARGO_PKG_VERSION"))?;
        let mut text = String::new();
        loop {
            let line = match editor.readline(if text.is_empty() { "lake> " } else { "  ... " }) {
                Ok(line) => line,
                Err(ReadlineError::Eof) => return Ok(()),
                Err(ReadlineError::Interrupted) => {
                    text.clear();
                    continue;
                }
                Err(error) => return Err(unusable(error)),
            };
            match line.trim().trim_end_matches(';') {
                "exit" | "quit" | ".exit" | ".quit" | "\\q" if text.is_empty() => return Ok(()),
                "help" | ".help" | "\\?" if text.is_empty() => say!("{HELP}")?,
                "" if text.is_empty() => {}
                _ => text += &format!("{line}\n"),
            }
            if is_complete(&text) {
                let _ = editor.add_history_entry(text.trim());
                let _ = history.as_ref().map(|file| editor.append_history(file));
                let script = std::mem::take(&mut text);
                tokio::select! {
                    ran = self.run_script(&script, format) => ran.unwrap_or_else(|error| eprintln!("error: {error}")),
                    _ = tokio::signal::ctrl_c() => eprintln!("cancelled"),
                }
            }
        }
    }
}

impl ClientTlsFlags {
    pub fn read(&self) -> Result<ClientTls> {
        let certificates = |flag, file: &Option<PathBuf>| {
            file.as_deref().map(|file| Certificates::read(flag, file)).transpose()
        };
        let key = self.client_key.as_deref().map(|file| Key::read("--client-key", file));
        Ok(ClientTls {
            authority: certificates("--tls-ca", &self.tls_ca)?,
            certificate_and_key: certificates("--client-cert", &self.client_cert)?
                .zip(key.transpose()?),
        })
    }
}
