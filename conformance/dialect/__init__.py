"""DuckDB's SQL, compared with DuckDB itself."""
