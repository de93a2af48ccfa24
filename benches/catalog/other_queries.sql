-- More questions of the same kinds as queries.sql, to show that no gain is particular to those.

-- snapshot_details lookup
SELECT s.snapshot_id, c.author, c.changes_made
FROM ducklake_snapshot s JOIN ducklake_snapshot_changes c ON c.snapshot_id = s.snapshot_id
WHERE s.snapshot_id = {snapshot};

-- table_by_name lookup
SELECT t.table_id, s.schema_name FROM ducklake_table t
JOIN ducklake_schema s ON s.schema_id = t.schema_id
WHERE t.table_name = 'table_{table}' AND t.end_snapshot IS NULL;

-- size_of_table lookup
SELECT count(*), sum(file_size_bytes), max(record_count) FROM ducklake_data_file
WHERE table_id = {table} AND end_snapshot IS NULL;

-- nulls_of_table lookup
SELECT column_id, sum(null_count) FROM ducklake_file_column_stats
WHERE table_id = {table} GROUP BY column_id ORDER BY column_id;

-- largest_files report
SELECT data_file_id, table_id, file_size_bytes FROM ducklake_data_file
WHERE end_snapshot IS NULL ORDER BY file_size_bytes DESC, data_file_id LIMIT 20;

-- growth report
SELECT begin_snapshot - begin_snapshot % 10000 AS period, count(*), sum(record_count)
FROM ducklake_data_file GROUP BY 1 ORDER BY 1;

-- most_deleted report
SELECT f.table_id, sum(d.delete_count) AS deleted, sum(f.record_count)
FROM ducklake_delete_file d JOIN ducklake_data_file f ON f.data_file_id = d.data_file_id
WHERE d.end_snapshot IS NULL GROUP BY f.table_id ORDER BY deleted DESC, f.table_id LIMIT 50;

-- stale_tables report
SELECT t.table_name, max(f.begin_snapshot) AS newest, min(f.file_size_bytes)
FROM ducklake_table t JOIN ducklake_data_file f ON f.table_id = t.table_id
WHERE t.end_snapshot IS NULL AND f.begin_snapshot <= {snapshot}
GROUP BY t.table_name ORDER BY newest, t.table_name LIMIT 50;

-- bytes_per_type report
SELECT c.column_type, sum(s.column_size_bytes), count(*) FROM ducklake_file_column_stats s
JOIN ducklake_column c ON c.table_id = s.table_id AND c.column_id = s.column_id
GROUP BY c.column_type ORDER BY c.column_type;

-- bounds_of_column export
SELECT data_file_id, table_id, min_value, max_value FROM ducklake_file_column_stats
WHERE column_id = 2;
