-- See test_statements.py for the form.
CREATE TABLE t (id INTEGER NOT NULL, small TINYINT, s STRUCT(a INTEGER))
INSERT INTO t SELECT range, range, {'a': range} FROM range(20)
CREATE VIEW v AS FROM t

== names_that_exist
! AlreadyExists CREATE TABLE T (a INTEGER)
! AlreadyExists CREATE TABLE t AS FROM range(100)
! AlreadyExists CREATE TABLE v (a INTEGER)
! AlreadyExists CREATE VIEW t AS SELECT 1
! AlreadyExists CREATE VIEW v AS SELECT 1
! AlreadyExists CREATE SCHEMA main
! AlreadyExists CREATE SCHEMA ducklake
! AlreadyExists CREATE TABLE u (a INTEGER, A INTEGER)
! AlreadyExists ALTER TABLE t RENAME TO v
! AlreadyExists ALTER TABLE t ADD COLUMN ID INTEGER
! AlreadyExists ALTER TABLE t ADD COLUMN s.a INTEGER
! AlreadyExists ALTER TABLE t RENAME small TO id

== names_that_do_not
! NotFound INSERT INTO absent VALUES (1)
! NotFound INSERT INTO t (absent) VALUES (1)
! NotFound INSERT INTO t BY NAME SELECT 1 AS id, 2 AS absent
! NotFound UPDATE t SET absent = 1
! NotFound DELETE FROM absent
! NotFound TRUNCATE absent
! NotFound DROP TABLE absent
! NotFound DROP VIEW absent
! NotFound DROP SCHEMA absent
! NotFound CREATE TABLE absent.u (a INTEGER)
! NotFound CREATE TABLE elsewhere.main.u (a INTEGER)
! NotFound CREATE VIEW w AS FROM absent
! NotFound ALTER TABLE absent ADD COLUMN a INTEGER
! NotFound ALTER TABLE t DROP COLUMN absent
! NotFound ALTER TABLE t SET PARTITIONED BY (absent)
! NotFound COMMENT ON COLUMN t.absent IS 'x'

== values_that_do_not_fit
! Unfit INSERT INTO t VALUES (1, 1, NULL), (2, 128, NULL)
! Unfit INSERT INTO t (id, small) SELECT range, range FROM range(200)
! Unfit INSERT INTO t VALUES (1, 1, {'a': 3000000000})
! Unfit UPDATE t SET small = id * 10
! InvalidArgument INSERT INTO t (id) VALUES ('one')
! InvalidArgument INSERT INTO t (small) VALUES (1)
! InvalidArgument INSERT INTO t (id) SELECT nullif(range, 99) FROM range(100)
! InvalidArgument UPDATE t SET id = nullif(id, 19)
! InvalidArgument MERGE INTO t USING range(30) r ON id = r.range
    WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (small) VALUES (1)
! InvalidArgument ALTER TABLE t ADD COLUMN n INTEGER DEFAULT 'one'

== statements_that_make_no_sense
! InvalidArgument INSERT INTO t VALUES (1)
! InvalidArgument INSERT INTO t (id) VALUES (1), (2, 3)
! InvalidArgument INSERT INTO t (id, id) VALUES (1, 2)
! InvalidArgument UPDATE t SET small = 1, small = 2
! InvalidArgument INSERT INTO v (id) VALUES (1)
! InvalidArgument DELETE FROM v
! InvalidArgument DROP TABLE v
! InvalidArgument DROP VIEW t
! InvalidArgument DROP SCHEMA main
! InvalidArgument CREATE OR REPLACE VIEW v AS FROM v
! InvalidArgument CREATE VIEW w (a, b) AS SELECT 1
! InvalidArgument CREATE TABLE u (_ducklake_internal_row_id BIGINT)
! InvalidArgument ALTER TABLE t DROP COLUMN s.a
! InvalidArgument DELETE FROM t WHERE
! InvalidArgument DELETE FROM t; DROP TABLE t

== what_a_lake_cannot_hold
! FailedPrecondition CREATE TABLE u (a INTEGER PRIMARY KEY)
! FailedPrecondition CREATE TABLE u (a INTEGER, UNIQUE (a))
! FailedPrecondition CREATE TABLE u (a INTEGER CHECK (a > 0))
! FailedPrecondition CREATE TABLE u (a INTEGER, b INTEGER GENERATED ALWAYS AS (a + 1))
! FailedPrecondition CREATE TABLE u (a INTEGER[3])
! FailedPrecondition CREATE TABLE u (a INTEGER[] DEFAULT [1])
! FailedPrecondition CREATE TABLE u (a VARIANT)
! FailedPrecondition CREATE TABLE u (a GEOMETRY)
! FailedPrecondition CREATE INDEX i ON t (id)
! FailedPrecondition CREATE SEQUENCE q
! FailedPrecondition COMMENT ON SCHEMA main IS 'x'
! FailedPrecondition INSERT OR REPLACE INTO t (id) VALUES (1)
! FailedPrecondition INSERT INTO t (id) VALUES (1) ON CONFLICT DO NOTHING
! FailedPrecondition DELETE FROM t RETURNING id
! FailedPrecondition ALTER TABLE t ADD COLUMN n INTEGER DEFAULT 1 + 1
! FailedPrecondition ALTER TABLE t ALTER id TYPE SMALLINT
! FailedPrecondition ALTER TABLE t ALTER id TYPE FLOAT
! FailedPrecondition ALTER TABLE t ALTER id TYPE VARCHAR
! FailedPrecondition ALTER TABLE t ALTER id TYPE BIGINT USING id + 1
! FailedPrecondition ALTER TABLE t SET PARTITIONED BY (s)
! FailedPrecondition ALTER TABLE t SET PARTITIONED BY (year(id))
! FailedPrecondition EXPLAIN ANALYZE DELETE FROM t

== a_merge_that_has_no_one_outcome
! InvalidArgument MERGE INTO t USING (SELECT id, op FROM t, (VALUES ('u'), ('d')) given(op)) s USING (id)
    WHEN MATCHED AND op = 'u' THEN UPDATE SET id = 0 WHEN MATCHED THEN DELETE
! FailedPrecondition MERGE INTO t USING (SELECT (random() * 9)::INTEGER AS id) s USING (id)
    WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)
! FailedPrecondition MERGE INTO t USING (SELECT id FROM t LIMIT 1) s USING (id)
    WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)
! FailedPrecondition COMMIT

== queries_of_another_shape
! InvalidArgument DELETE FROM t USING range(0) UNION ALL SELECT 0.5::DOUBLE, 0, 'x', 0
! InvalidArgument DELETE FROM t USING range(0)
    UNION ALL SELECT snapshot_id, rowid, filename, 1000 + file_row_number FROM t WHERE id < 5
! InvalidArgument MERGE INTO t USING range(1) ON false UNION ALL SELECT 1, 1, 'x', 1 WHEN MATCHED THEN DELETE
! InvalidArgument UPDATE t SET id = COLUMNS('id|small'), small = 7
! InvalidArgument UPDATE t SET id = unnest({'x': 1, 'y': 2}), small = 5
! InvalidArgument MERGE INTO t USING (SELECT 50 AS a, 1 AS b) ON id = a
    WHEN NOT MATCHED THEN INSERT (id, small) VALUES (COLUMNS(*), 7)
