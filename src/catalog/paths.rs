//! DuckLake's four levels of path: data path, schema, table, file.

use super::Row;
use super::capabilities::Capabilities;

/// Joining is plain concatenation. A level that is not relative discards those above it.
pub fn join(parent: &str, path: Option<&str>, is_relative: Option<bool>) -> String {
    match (path, is_relative) {
        (None, _) => parent.to_owned(),
        (Some(path), Some(false)) => path.to_owned(),
        (Some(path), _) => [parent, path].concat(),
    }
}

/// A data path as DuckLake records one: ending in a separator.
pub fn as_directory(path: &str) -> String {
    if path.is_empty() || path.ends_with(['/', '\\']) {
        path.to_owned()
    } else {
        format!("{path}/")
    }
}

/// Where a table's files are.
#[derive(Clone, Debug, Default)]
pub struct TablePath {
    pub directory: String,
    /// The table's stored path, if RockLake wrote it.
    pub rocklake_path: Option<String>,
}

impl TablePath {
    /// From a row of `ducklake_table`, and its schema's directory.
    pub fn new(schema: &str, table: Row, capabilities: Capabilities) -> Self {
        Self {
            directory: join(schema, table.text("path"), table.flag("path_is_relative")),
            rocklake_path: table.string("path").filter(|_| !capabilities.relative_paths),
        }
    }

    pub fn file(&self, path: &str, is_relative: Option<bool>) -> String {
        // Under DuckDB 1.5.5, RockLake stores a file's whole path, whatever the flag says.
        let own = self.rocklake_path.as_deref().filter(|own| !own.is_empty());
        match own.and_then(|own| path.rsplit_once(&format!("/{}", own.trim_start_matches('/')))) {
            Some((_, name)) if is_relative != Some(false) || path.matches("://").count() > 1 => {
                [&self.directory, name].concat()
            }
            _ => join(&self.directory, Some(path), is_relative),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rocklakes_two_layouts_lead_to_the_tables_directory() {
        for (data, own, file, relative, expected) in [
            ("d/", "t/", "f.parquet", true, "d/t/f.parquet"),
            ("d/", "t/", "k=1/f.parquet", true, "d/t/k=1/f.parquet"),
            ("d/", "t/", "/else/t/f.parquet", false, "/else/t/f.parquet"),
            ("moved/", "data/t/", "data/data/t/f.parquet", true, "moved/data/t/f.parquet"),
            ("/x/", "/x/t/", "/x//x/t/f.parquet", true, "/x//x/t/f.parquet"),
            ("s3://b/", "s3://b/t/", "s3://b/s3://b/t/f", false, "s3://b/s3://b/t/f"),
        ] {
            let directory = join(data, Some(own), Some(true));
            let table = TablePath { directory, rocklake_path: Some(own.into()) };
            assert_eq!(table.file(file, Some(relative)), expected);
        }
    }
}
