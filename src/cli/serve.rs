//! `lakeflight serve`: from flags to a running server.

use std::sync::Arc;

use object_store::memory::InMemory;
use tokio::signal::unix::{SignalKind, signal};

use super::arguments::{AccessFlags, LakeFlags, ServeArguments, ServerFlags};
use super::output::say;
use super::progress::Bar;
use super::targets;
use crate::access::LoginOptions;
use crate::catalog::{Catalog, CatalogOptions};
use crate::engine::{Engine, EngineOptions};
use crate::error::{Result, bail, error};
use crate::flight::tls::{Certificates, Key, Tls};
use crate::flight::{Lag, Server, ServerOptions};
use crate::source::Source;
use crate::sql::session::Dialect;
use crate::store::Location;
use crate::sync::Follower;

pub async fn run(arguments: ServeArguments) -> Result<()> {
    let ServeArguments { catalog, follow, server: flags } = arguments;
    let (location, source) = match (Source::is_meant_by(&catalog), follow) {
        (true, Some(_)) => {
            bail!(Invalid, "with --follow, give a directory or a bucket URL to keep the catalog in")
        }
        (true, None) => (in_memory(), Some(catalog)),
        (false, follow) => (targets::catalog(&catalog)?, follow),
    };
    let source = source.map(|text| targets::source(&text, &flags.lake.source)).transpose()?;
    // Every check that needs no catalog comes before anything is created.
    let server = bind(&flags).await?;
    let follower = match &source {
        Some(source) => Some(Follower::start(source, &location, Bar::new("Importing")).await?),
        None => None,
    };
    serve(server, &flags, &location, follower, |_| Ok(())).await
}

pub fn in_memory() -> Location {
    Location::in_store("the catalog in memory", Arc::new(InMemory::new()))
}

pub async fn open_engine(
    location: &Location,
    flags: &LakeFlags,
    budgets: EngineOptions,
) -> Result<Arc<Engine>> {
    let options = CatalogOptions {
        cache_bytes: flags.cache_size,
        poll: flags.poll,
        data_path: flags.data_path.clone(),
    };
    let (name, metadata_schema) = (flags.name.clone(), flags.metadata_schema.clone());
    let budgets = EngineOptions {
        name,
        metadata_schema,
        dialect: flags.dialect.unwrap_or_default(),
        query_memory: flags.query_memory,
        ..budgets
    };
    Engine::new(Catalog::open(location, options).await?, budgets).await
}

pub async fn bind(flags: &ServerFlags) -> Result<Server> {
    let ServerFlags { access, budgets, lake, .. } = flags;
    targets::check_data_path(lake.data_path.as_deref())?;
    let user = match (access.user.clone(), access.password.clone()) {
        (None, None) => None,
        (Some(user), Some(password))
            if !user.is_empty() && !user.contains(':') && !password.is_empty() =>
        {
            Some((user, password))
        }
        _ => bail!(
            Invalid,
            "LAKEFLIGHT_USER (--user) and LAKEFLIGHT_PASSWORD (--password) go together; neither may be empty, and the name cannot hold a colon"
        ),
    };
    Server::bind(ServerOptions {
        listen: flags.listen.clone(),
        metrics_listen: flags.metrics_listen.clone(),
        login: LoginOptions {
            user,
            users_file: access.users_file.clone(),
            token_key: access.token_key.clone(),
            token_lifetime: access.token_lifetime,
            max_failures: access.max_failed_logins,
        },
        allow_anonymous: access.allow_anonymous,
        tls: tls(access)?,
        max_connections: budgets.max_connections,
        max_sessions: budgets.max_sessions,
        max_prepared: budgets.max_prepared,
        max_message_bytes: budgets.max_message_size,
        max_lag: budgets.max_lag,
        handshake_timeout: budgets.handshake_timeout,
        session_timeout: budgets.session_timeout,
        drain_timeout: budgets.drain_timeout,
        keep_alive: budgets.keep_alive,
    })
    .await
}

/// Serves until a signal, or until the catalog is lost to another. `greet` gets the server's URL.
pub async fn serve(
    server: Server,
    flags: &ServerFlags,
    location: &Location,
    follower: Option<Follower>,
    greet: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    let budgets = EngineOptions {
        query_timeout: flags.budgets.query_timeout,
        max_result_bytes: flags.budgets.max_result_size,
        max_queries: flags.budgets.max_queries,
        max_sql_bytes: flags.budgets.max_sql_size,
        ..EngineOptions::default()
    };
    let engine = open_engine(location, &flags.lake, budgets).await?;
    follower.iter().for_each(|follower| engine.catalog.set_follower(follower.on_demand()));
    let (catalog, behind_source) = (engine.catalog.clone(), follower.as_ref().map(Follower::lag));
    let lag: Lag = Arc::new(move || {
        catalog.lag().max(behind_source.as_ref().map(|lag| lag()).unwrap_or_default())
    });
    let listen =
        |kind| signal(kind).map_err(|e| error!(Internal, "cannot listen for signals: {e}"));
    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);

    let url = format!(
        "grpc{}://{}",
        if flags.access.tls_cert.is_some() { "+tls" } else { "" },
        server.address
    );
    // Nobody need be reading: a server goes on if its output is closed.
    let _ = say!("Listening on {url}");
    let _ = server.metrics_address.map(|address| say!("Metrics on http://{address}/metrics"));
    if engine.options.dialect == Dialect::DataFusion {
        let _ = say!(
            "SQL is in the dialect datafusion, where 7 / 2 is 3. For DuckDB's answers, add --dialect duckdb"
        );
    }
    let _ = greet(&url);

    let (poll, catalog, mut failure) = (flags.lake.poll, engine.catalog.clone(), None);
    let stop = async {
        let following = async {
            let Some(follower) = follower else { return std::future::pending().await };
            tokio::spawn(follower.run(poll)).await.unwrap_or_else(Into::into)
        };
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            error = following => failure = Some(error),
            error = catalog.lost() => failure = Some(error),
        }
    };
    server.serve(engine, lag, stop).await?;
    failure.map_or(Ok(()), Err)
}

fn tls(flags: &AccessFlags) -> Result<Option<Tls>> {
    match (&flags.tls_cert, &flags.tls_key, &flags.tls_client_ca) {
        (None, None, None) => Ok(None),
        (Some(certificate), Some(key), client_ca) => Ok(Some(Tls {
            certificate: Certificates::read("--tls-cert", certificate)?,
            key: Key::read("--tls-key", key)?,
            client_ca: client_ca
                .as_deref()
                .map(|path| Certificates::read("--tls-client-ca", path))
                .transpose()?,
        })),
        _ => bail!(Invalid, "TLS needs both --tls-cert and --tls-key"),
    }
}
