//! Reads every entry of one state, and reports those that cannot be decoded.

use std::collections::BTreeMap;

use super::Finding;
use super::rows::RowChecks;
use super::system_keys::{StoredHead, check_system_keys};
use crate::catalog::entries::Entries;
use crate::catalog::tally::Tally;
use crate::error::Result;
use crate::format::from_rocklake::{FILE_INDEX_TAG, indexed_file};
use crate::format::key::{self, KeyRange};
use crate::format::proto::{HotKey, Origin};
use crate::format::system::{self, Format};
use crate::format::tables::{self, DATA_FILE, Table};
use crate::format::{Change, Fault, envelope, row};
use crate::store::Reader;

pub struct Survey {
    pub findings: Vec<Finding>,
    pub format: Format,
    /// As it should be.
    pub hot: HotKey,
}

/// By stored key.
type Damage = BTreeMap<Vec<u8>, (&'static Table, Fault)>;

impl Survey {
    pub async fn take(reader: &Reader) -> Result<Self> {
        reader.check_commit_records().await?;
        let stored = StoredHead::read(reader).await?;
        let (mut tally, mut damage) = (Tally::default(), Damage::new());
        let mut rows = RowChecks::new(stored.hot.origin() == Origin::Rocklake);
        for &table in tables::ALL {
            let note = |key: &[u8], fault| {
                damage.entry(key.to_vec()).or_insert((table, fault));
                Ok(())
            };
            let mut entries =
                Entries::open(reader, table, &table.range(&[]), stored.hot.has_rocklake_rows, note)
                    .await?;
            while let Some((key, value)) = entries.next().await? {
                match table.decode(&key, &value) {
                    Ok(cells) => {
                        tally.add(table, &key, &value);
                        rows.check(table, &key, &cells);
                    }
                    Err(fault) => _ = damage.insert(key.into(), (table, fault)),
                }
            }
        }
        let is_whole = damage.is_empty();
        let mut findings = files_from_index(reader, &rows, &mut damage).await?;
        for (key, (table, fault)) in damage {
            let value = reader.get(&key).await?.unwrap_or_default();
            let kept =
                Change::put([system::SET_ASIDE_PREFIX, &key].concat(), envelope::wrap(&value));
            let changes = vec![Change::delete(key.clone()), kept];
            findings.push(
                Finding::corrupt(table.name, &key, &fault)
                    .remedy("set it aside as unrecoverable, keeping its bytes", changes),
            );
        }
        findings.extend(rows.finish());
        let (format, hot) = (
            stored.format,
            check_system_keys(reader, stored, tally, is_whole, &mut findings).await?,
        );
        Ok(Self { findings, format, hot })
    }
}

/// RockLake keeps a second copy of each data file's row, which can stand in for a lost first one.
async fn files_from_index(
    reader: &Reader,
    rows: &RowChecks,
    damage: &mut Damage,
) -> Result<Vec<Finding>> {
    let (mut findings, Some(old)) = (Vec::new(), &DATA_FILE.old) else { return Ok(Vec::new()) };
    let mut index = reader.scan(&KeyRange::prefix(vec![FILE_INDEX_TAG])).await?;
    while let Some((index_key, value)) = index.next().await? {
        let Some(ids) = indexed_file(&index_key).filter(|ids| !rows.has_file(*ids)) else {
            continue;
        };
        let old_key = [old.tag, &ids[0].to_be_bytes(), &ids[1].to_be_bytes()].concat();
        let cells = match old.convert(&DATA_FILE, &old_key, &value) {
            Ok(cells) => cells,
            Err(fault) => {
                damage.insert(index_key.into(), (&DATA_FILE, fault));
                continue;
            }
        };
        let finding = match damage.remove(&old_key) {
            Some((_, fault)) => Finding::corrupt(DATA_FILE.name, &old_key, &fault),
            None => Finding::error("lost_row", format!("the row of data file {} is gone", ids[1]))
                .at(DATA_FILE.name, &old_key),
        };
        let rebuilt = Change::put(
            key::with_ordinal(DATA_FILE.group_key(&cells), 0),
            row::encode(DATA_FILE.columns, &cells),
        );
        findings.push(finding.remedy(
            "rebuild it from RockLake's index copy",
            vec![Change::delete(old_key), rebuilt],
        ));
    }
    Ok(findings)
}
