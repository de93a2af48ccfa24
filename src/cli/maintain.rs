//! The commands that change or examine a catalog, and what they print.

use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::arguments::{LogFormat, SourceFlags};
use super::output::{say, unwritable};
use super::progress::Bar;
use super::targets;
use crate::admin::{self, Finding, Severity};
use crate::error::{Result, bail};
use crate::sync;

pub async fn import(source: &str, flags: &SourceFlags, catalog: &str) -> Result<()> {
    let (source, location) = (targets::source(source, flags)?, targets::catalog(catalog)?);
    let synced = sync::import(&source, &location, Bar::new("Importing")).await?;
    let (snapshot, rows) = (synced.snapshot, synced.rows);
    match synced.changes {
        0 => say!("{location} is up to date: snapshot {snapshot}, {rows} rows"),
        changes => {
            say!("{location} is at snapshot {snapshot}: {rows} rows, {changes} written or removed")
        }
    }
}

pub async fn verify(catalog: &str, data_path: Option<String>, format: LogFormat) -> Result<()> {
    targets::check_data_path(data_path.as_deref())?;
    let findings = admin::verify(&targets::catalog(catalog)?, data_path).await?;
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let warnings = findings.len() - errors;
    match format {
        LogFormat::Text => findings.iter().try_for_each(|finding| say!("{}", describe(finding))),
        LogFormat::Json => {
            let findings: Vec<_> = findings.iter().map(|finding| {
                let Finding { kind, table, key, offset, message, remedy, .. } = finding;
                json!({
                    "severity": severity(finding), "kind": kind, "table": table, "key": key.as_deref().map(hex::encode),
                    "offset": offset, "message": message, "remedy": remedy,
                })
            }).collect();
            let report = json!({ "sound": errors == 0, "errors": errors, "warnings": warnings, "findings": findings });
            // JSON has escapes of its own.
            writeln!(std::io::stdout(), "{report:#}").map_err(unwritable)
        }
    }
    // The verdict stands even if nobody reads the list.
    .or_else(|error| if errors > 0 { Ok(()) } else { Err(error) })?;
    if errors > 0 {
        bail!(
            Corrupt,
            "{catalog} is not sound (errors: {errors}, warnings: {warnings}); `lakeflight repair` shows what can be rebuilt"
        );
    }
    match format {
        LogFormat::Text => say!("{catalog} is sound (warnings: {warnings})"),
        LogFormat::Json => Ok(()),
    }
}

pub async fn repair(catalog: &str, yes: bool) -> Result<()> {
    let findings = admin::repair(&targets::catalog(catalog)?, yes).await?;
    for finding in &findings {
        let remedy = finding
            .remedy
            .as_deref()
            .unwrap_or("unrecoverable: the catalog has nothing to rebuild it from");
        say!("{}\n    {remedy}", describe(finding))?;
    }
    let mended = findings.iter().filter(|finding| finding.remedy.is_some()).count();
    match (mended, findings.len() - mended) {
        (0, 0) => say!("{catalog} needs no repair"),
        (0, left) => say!("Nothing can be repaired (unrecoverable: {left})"),
        (_, left) if yes => say!("Done (repaired or set aside: {mended}, unrecoverable: {left})"),
        _ => say!("Nothing was changed; run it again with --yes to carry this plan out"),
    }
}

pub async fn upgrade(catalog: &str, yes: bool) -> Result<()> {
    let location = targets::catalog(catalog)?;
    if !admin::needs_upgrade(&location).await? {
        return say!("{catalog} is in today's format already");
    }
    if !yes {
        bail!(
            NotReady,
            "an upgrade is one-way: RockLake can never open {catalog} again, and one that is running \
             is fenced; copy the catalog first if you may want it back, then run this with --yes"
        );
    }
    let upgraded = admin::upgrade(&location, &*Bar::new("Upgrading")).await?;
    match upgraded.damaged {
        0 => say!("{catalog} is upgraded: {} rows moved", upgraded.moved),
        left => bail!(
            Corrupt,
            "{catalog} is upgraded but for {left} damaged rows; run `lakeflight repair`"
        ),
    }
}

pub async fn backup(catalog: &str, file: &Path) -> Result<()> {
    targets::check("FILE", file)?;
    let (snapshot, rows) =
        admin::backup(&targets::catalog(catalog)?, file, &*Bar::new("Backing up")).await?;
    say!("{} holds snapshot {snapshot}: {rows} rows", file.display())
}

pub async fn restore(file: &Path, catalog: &str) -> Result<()> {
    targets::check("FILE", file)?;
    let restored =
        admin::restore(file, &targets::catalog(catalog)?, &*Bar::new("Restoring")).await?;
    let already = if restored.changed { "" } else { " already" };
    say!("{catalog} is{already} restored, at snapshot {}", restored.snapshot)
}

fn severity(finding: &Finding) -> &'static str {
    match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
    }
}

fn describe(finding: &Finding) -> String {
    let place = finding
        .table
        .zip(finding.key.as_deref())
        .map(|(table, key)| format!(" ({table}, key {})", hex::encode(key)));
    format!(
        "{} {}: {}{}",
        severity(finding),
        finding.kind,
        finding.message.replace(char::is_control, " "),
        place.unwrap_or_default()
    )
}
