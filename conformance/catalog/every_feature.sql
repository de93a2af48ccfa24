-- One statement or transaction a line. A line "mark NAME" names the snapshot reached so far.
CREATE SCHEMA sales;
CREATE TABLE sales.items (id INTEGER NOT NULL, name VARCHAR DEFAULT 'it''s', price DECIMAL(10, 2));
INSERT INTO sales.items SELECT range, 'item ' || range, range * 1.25 FROM range(40);
-- mark expired
INSERT INTO sales.items SELECT range, 'Ünï ' || range, range * 2.5 FROM range(40, 100);
-- mark loaded
BEGIN; INSERT INTO sales.items VALUES (100, '', NULL), (101, NULL, -1); CALL set_commit_message('nightly', 'Add two rows', extra_info => '{"run": 7}'); COMMIT;
COMMENT ON TABLE sales.items IS 'first comment';
COMMENT ON COLUMN sales.items.price IS 'in €';
-- The first delete writes a file. The second is small enough to be inlined.
DELETE FROM sales.items WHERE id < 15;
DELETE FROM sales.items WHERE id IN (50, 51);
-- mark deleted
UPDATE sales.items SET price = 7 WHERE id = 100;
COMMENT ON TABLE sales.items IS 'second comment';
ALTER TABLE sales.items ADD COLUMN stock BIGINT DEFAULT 3;
ALTER TABLE sales.items RENAME COLUMN name TO title;
ALTER TABLE sales.items ALTER COLUMN id TYPE BIGINT;
INSERT INTO sales.items VALUES (102, 'wider', 1, 9);
-- mark altered
CREATE TABLE events (id INTEGER, region VARCHAR, day DATE, place STRUCT(x DOUBLE, tags VARCHAR[]), extra MAP(VARCHAR, INTEGER));
INSERT INTO events SELECT range, 'eu', DATE '2024-06-01', {x: range, tags: ['a']}, MAP {'k': 1} FROM range(12);
ALTER TABLE events SET PARTITIONED BY (region, year(day));
INSERT INTO events SELECT range, ['eu', 'us'][1 + range % 2], DATE '2025-12-01' + range::INTEGER, {x: 'nan', tags: []}, NULL FROM range(60);
INSERT INTO events SELECT range, 'eu', DATE '2026-03-01', NULL, NULL FROM range(20);
ALTER TABLE events SET SORTED BY (day DESC NULLS LAST, id);
CREATE VIEW sales.cheap (item, cost) AS SELECT id, price FROM sales.items WHERE price < 30;
COMMENT ON VIEW sales.cheap IS 'under thirty';
-- mark partitioned
CREATE MACRO add_to(a, b := 5) AS a + b, (a, b, c) AS a + b + c;
CREATE MACRO first_items(n) AS TABLE FROM sales.items LIMIT n;
CREATE TABLE documents (id INTEGER, body VARIANT);
INSERT INTO documents SELECT range, {size: range, kind: 'memo'}::VARIANT FROM range(20);
CREATE TABLE "Mixed Case" ("Key" INTEGER, note VARCHAR);
COPY (SELECT range::INTEGER AS "Key", 'added' AS note FROM range(5)) TO '$DIRECTORY/outside.parquet';
CALL ducklake_add_data_files('lake', 'Mixed Case', '$DIRECTORY/outside.parquet');
CREATE SCHEMA scratch;
CREATE TABLE scratch.draft AS SELECT range AS n FROM range(20);
CREATE TABLE old_name AS SELECT range AS n FROM range(20);
INSERT INTO old_name FROM range(20, 40);
-- mark before_rename
ALTER TABLE old_name RENAME TO new_name;
DROP TABLE scratch.draft;
DROP SCHEMA scratch;
-- A merge replaces two files with a back-dated one, and schedules them for deletion.
CALL ducklake_merge_adjacent_files('lake', 'new_name');
CALL set_option('parquet_compression', 'zstd');
CALL set_option('target_file_size', '5MB', schema => 'sales');
CALL set_option('parquet_row_group_size', 4096, table_name => 'events');
CALL ducklake_expire_snapshots('lake', versions => [0, 1, 3]);
-- mark latest
