"""The changes that a history is made of.

Each yields SQL, and runs on only once that has been executed, so it can look at the lake between
statements. One that yields nothing does not apply at the moment.
"""

from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from random import Random

import duckdb
from duckdb.sqltypes import DuckDBPyType

from harness import history_values as values
from harness.contents import ident
from harness.duck import quote

METADATA = "__ducklake_metadata_lake"
Sql = Iterator[str]

OPTIONS: dict[str, list[object]] = {
    "data_inlining_row_limit": [0, 3, 10, 50],
    "parquet_compression": ["uncompressed", "snappy", "zstd", "gzip", "brotli", "lz4"],
    "parquet_version": [1, 2],
    "parquet_row_group_size": [2048, 122880],
    "hive_file_pattern": [0, 1],
}
# Types whose Parquet form `ducklake_add_data_files` takes for another type.
NOT_ADDABLE = ("HUGEINT", "TIMESTAMP_S", "TIME WITH")
KEY_TYPES = ("BOOLEAN", "TINYINT", "INTEGER", "BIGINT", "VARCHAR", "DATE", "DECIMAL(4,1)")
CALENDAR_TYPES = ("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")


def literals(table: str) -> list[str]:
    """A table's schema and name, as SQL strings."""
    return [quote(part.strip('"')) for part in table.split(".")]


class Steps:
    def __init__(self, rng: Random, con: duckdb.DuckDBPyConnection, added: Path) -> None:
        self.rng, self.con, self.added = rng, con, added
        self.tables: list[str] = []
        self.schemas = ["main"]
        self.layout: dict[str, dict[str, list[str]]] = {}
        """The columns that each table is partitioned and sorted by. DuckDB will not alter them."""
        self.numbers = count(1)
        self.next_id = 0
        self.dropped = ["c0"]
        self.has_id_buckets = False
        self.has_text_partitions = False
        self.vectors = rng.random() < 0.25

    def opening(self) -> Sql:
        if self.vectors:
            yield "CALL lake.set_option('write_deletion_vectors', true)"
        yield "CALL lake.set_option('parquet_row_group_size', 2048)"
        yield from self.create_table()
        yield from self.insert_file(self.tables[0])

    def draw(self) -> tuple[str, Sql]:
        weights: dict[Callable[[str], Sql], int] = {
            **{self.insert_few: 10, self.insert_file: 10, self.insert_large: 1, self.add_file: 5},
            **{self.delete: 10, self.update: 7, self.merge_into: 2, self.transaction: 4},
            **{self.add_column: 4, self.drop_column: 2, self.rename_column: 2, self.widen: 3},
            **{self.alter_field: 5, self.annotate: 2, self.partition: 4, self.sort: 1},
            **{self.create_table: 2, self.rename_table: 1, self.drop_table: 1},
            **{self.merge_files: 5, self.flush: 4, self.rewrite: 3, self.expire: 2},
            **{self.clean_up: 2, self.set_option: 3, self.create_schema: 1},
        }
        (step,) = self.rng.choices(list(weights), list(weights.values()))
        # Most changes go to the oldest table, so that they pile up on the same files.
        table = self.tables[0] if self.rng.random() < 0.5 else self.rng.choice(self.tables)
        return step.__name__, step(table)

    def columns(self, table: str) -> dict[str, DuckDBPyType]:
        """The columns other than `id`, which every table keeps unchanged and unique."""
        relation = self.con.sql(f"SELECT * EXCLUDE (id) FROM {table}")
        return dict(zip(relation.columns, relation.types, strict=True))

    def alterable(self, table: str) -> dict[str, DuckDBPyType]:
        held = [name for names in self.layout[table].values() for name in names]
        return {name: kind for name, kind in self.columns(table).items() if name not in held}

    def new_name(self, prefix: str) -> str:
        return self.rng.choice([prefix] * 4 + [prefix.upper(), f"{prefix} é"]) + str(
            next(self.numbers)
        )

    def new_rows(self, columns: dict[str, DuckDBPyType], rows: int) -> str:
        items = [f"{values.varying(self.rng, k)} AS {ident(n)}" for n, k in columns.items()]
        self.next_id += rows
        ids = f"range({self.next_id - rows}, {self.next_id}) r(id)"
        return f"SELECT {', '.join(['id', *items])} FROM {ids}"

    def some_columns(self, table: str) -> dict[str, DuckDBPyType]:
        return {n: kind for n, kind in self.columns(table).items() if self.rng.random() < 0.9}

    def some_rows(self, table: str) -> str:
        ids = [id for (id,) in self.con.execute(f"SELECT id FROM {table} ORDER BY id").fetchall()]
        start = self.rng.choice(ids or [0])
        # An equality on a bucket's key makes DuckDB pass over the files that are in no bucket.
        key = "abs(id)" if self.has_id_buckets else "id"
        return self.rng.choice(
            [f"{key} = {start}", f"{key} IN ({start}, {ids[-1] if ids else 0})"] * 2
            + [f"id BETWEEN {start} AND {start + span}" for span in (4, 15, 60)]
            + [f"id % {step} = {start % step}" for step in (2, 3, 7)]
            + [f"id >= {start}"]
        )

    def insert(self, table: str, rows: int) -> Sql:
        yield f"INSERT INTO {table} BY NAME {self.new_rows(self.some_columns(table), rows)}"

    def insert_few(self, table: str) -> Sql:
        return self.insert(table, self.rng.randint(1, 6))

    def insert_file(self, table: str) -> Sql:
        return self.insert(table, self.rng.randint(11, 60))

    def insert_large(self, table: str) -> Sql:
        """Makes a file of several row groups. Once in a history, to keep it quick."""
        if self.next_id < 2048:
            yield from self.insert(table, self.rng.randint(2100, 4400))

    def add_file(self, table: str) -> Sql:
        """Registers a file that has no field ids, with columns shuffled, absent or in its path."""
        if self.layout[table]["partition"]:
            return
        columns = [
            (name, kind)
            for name, kind in self.some_columns(table).items()
            if not any(word in str(kind) for word in NOT_ADDABLE)
        ]
        self.rng.shuffle(columns)
        directory = self.added / str(next(self.numbers))
        in_path = {"INTEGER": "-7", "VARCHAR": "eu", "DATE": "2024-02-29", "TINYINT": "9"}
        for name, kind in list(columns):
            if str(kind) in in_path and name.isalnum() and self.rng.random() < 0.6:
                columns.remove((name, kind))
                directory /= f"{name}={in_path[str(kind)]}"
        directory.mkdir(parents=True)
        file = quote(directory / "part.parquet")
        rows = self.new_rows(dict(columns), self.rng.randint(3, 40))
        yield f"COPY (SELECT 1 AS extra, * FROM ({rows})) TO {file}"
        schema, name = literals(table)
        yield (
            f"CALL ducklake_add_data_files('lake', {name}, {file}, schema => {schema},"
            " allow_missing => true, ignore_extra_columns => true, hive_partitioning => true)"
        )

    def delete(self, table: str) -> Sql:
        yield f"DELETE FROM {table} WHERE {self.some_rows(table)}"

    def update(self, table: str) -> Sql:
        name, kind = self.rng.choice(list(self.columns(table).items()))
        change = f"{ident(name)} = {values.varying(self.rng, kind)}"
        yield f"UPDATE {table} SET {change} WHERE {self.some_rows(table)}"

    def merge_into(self, table: str) -> Sql:
        old = f"SELECT * FROM {table} WHERE {self.some_rows(table)}"
        new = self.new_rows(self.columns(table), self.rng.randint(1, 20))
        name, kind = self.rng.choice(list(self.columns(table).items()))
        yield (
            f"MERGE INTO {table} USING ({old} UNION ALL {new}) s USING (id)"
            f" WHEN MATCHED THEN UPDATE SET {ident(name)} = {values.value(self.rng, kind)}"
            " WHEN NOT MATCHED THEN INSERT"
        )

    def transaction(self, table: str) -> Sql:
        yield "BEGIN"
        if self.rng.random() < 0.3:
            yield from self.add_column(table)
        changes = [self.insert_few, self.insert_file, self.delete, self.update]
        for change in self.rng.choices(changes, k=self.rng.randint(2, 4)):
            yield from change(self.rng.choice([table, *self.tables]))
        yield "COMMIT" if self.rng.random() < 0.9 else "ROLLBACK"

    def add_column(self, table: str) -> Sql:
        # A name that was dropped comes back with a new id, and must not show the old values.
        name = self.dropped.pop() if self.dropped else self.new_name("c")
        kind = values.column_type(self.rng)
        default = ""
        if kind in values.VALUES and self.rng.random() < 0.6:
            default = f" DEFAULT {quote(self.rng.choice(values.VALUES[kind]))}"
        yield f"ALTER TABLE {table} ADD COLUMN {ident(name)} {kind}{default}"

    def drop_column(self, table: str) -> Sql:
        if len(names := list(self.alterable(table))) > 1:
            self.dropped.append(self.rng.choice(names))
            yield f"ALTER TABLE {table} DROP COLUMN {ident(self.dropped[-1])}"

    def rename_column(self, table: str) -> Sql:
        if names := list(self.alterable(table)):
            self.dropped.append(self.rng.choice(names))
            old, new = ident(self.dropped[-1]), ident(self.new_name("c"))
            yield f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}"

    def widen(self, table: str) -> Sql:
        wider = [
            f"{ident(name)} TYPE {new}"
            for name, kind in self.alterable(table).items()
            if self.con.sqltype(new := values.widened(self.rng, kind)) != kind
        ]
        if wider:
            yield f"ALTER TABLE {table} ALTER {self.rng.choice(wider)}"

    def alter_field(self, table: str) -> Sql:
        found = [values.structs(ident(name), kind) for name, kind in self.columns(table).items()]
        if structs := [item for each in found for item in each.items()]:
            path, fields = self.rng.choice(structs)
            old, new = f"{path}.{ident(self.rng.choice(fields))}", f"f{next(self.numbers)}"
            changes = [f"RENAME COLUMN {old} TO {new}"]
            if len(fields) > 1:
                changes.append(f"DROP COLUMN {old}")
            # DuckDB can crash when it fills in a field for over 2,048 entries of a list or map.
            if self.next_id < 2048 or not (".element" in path or '."value"' in path):
                changes.append(
                    f"ADD COLUMN {path}.{new} {values.scalar_type(self.rng, field=True)}"
                )
            yield f"ALTER TABLE {table} {self.rng.choice(changes)}"

    def annotate(self, table: str) -> Sql:
        """Changes that make a new version of a table or column, and must change no row."""
        name, kind = self.rng.choice(list(self.columns(table).items()))
        alter = f"ALTER TABLE {table} ALTER"
        described = self.con.execute(f"DESCRIBE {table}").fetchall()
        changes = [
            f"{alter} id {'SET' if described[0][2] == 'YES' else 'DROP'} NOT NULL",
            f"COMMENT ON TABLE {table} IS 'note {next(self.numbers)}'",
            f"COMMENT ON COLUMN {table}.id IS 'note {next(self.numbers)}'",
        ]
        if str(kind) in values.VALUES:
            default = quote(self.rng.choice(values.VALUES[str(kind)]))
            changes += [
                f"{alter} {ident(name)} {c}" for c in (f"SET DEFAULT {default}", "DROP DEFAULT")
            ]
        yield self.rng.choice(changes)

    def partition(self, table: str) -> Sql:
        keys = [("id", "bucket(3, id)")]
        for name, kind in self.columns(table).items():
            if str(kind) in KEY_TYPES:
                keys += [(name, ident(name)), (name, f"bucket(2, {ident(name)})")]
            if str(kind) in CALENDAR_TYPES:
                parts = ["year", "month", "day", *(["hour"] if kind != "DATE" else [])]
                keys += [(name, f"{part}({ident(name)})") for part in parts]
        if self.layout[table]["partition"] and self.rng.random() < 0.4:
            self.layout[table]["partition"] = []
            yield f"ALTER TABLE {table} RESET PARTITIONED BY"
            return
        chosen = self.rng.sample(keys, min(len(keys), self.rng.randint(1, 2)))
        self.layout[table]["partition"] = [name for name, _ in chosen]
        self.has_id_buckets |= keys[0] in chosen
        kinds = self.columns(table)
        self.has_text_partitions |= any(str(kinds.get(own)) == "VARCHAR" for own, _ in chosen)
        yield f"ALTER TABLE {table} SET PARTITIONED BY ({', '.join(key for _, key in chosen)})"

    def sort(self, table: str) -> Sql:
        self.layout[table]["sort"] = [] if self.layout[table]["sort"] else ["id"]
        change = "SET SORTED BY (id DESC)" if self.layout[table]["sort"] else "RESET SORTED BY"
        yield f"ALTER TABLE {table} {change}"

    def create_schema(self, _table: str) -> Sql:
        self.schemas.append(self.new_name("s"))
        yield f"CREATE SCHEMA {ident(self.schemas[-1])}"

    def create_table(self, _table: str = "") -> Sql:
        if len(self.tables) == 3:
            return
        table = f"{ident(self.rng.choice(self.schemas))}.{ident(self.new_name('t'))}"
        kinds = [values.column_type(self.rng) for _ in range(self.rng.randint(3, 7))]
        columns = {self.new_name("c"): self.con.sqltype(kind) for kind in kinds}
        self.tables.append(table)
        self.layout[table] = {"partition": [], "sort": []}
        if self.rng.random() < 0.3:
            yield f"CREATE TABLE {table} AS {self.new_rows(columns, self.rng.randint(1, 30))}"
        else:
            listed = ", ".join(f"{ident(name)} {kind}" for name, kind in columns.items())
            yield f"CREATE TABLE {table} (id BIGINT, {listed})"

    def rename_table(self, table: str) -> Sql:
        name = ident(self.new_name("t"))
        new = self.tables[self.tables.index(table)] = f"{table.split('.')[0]}.{name}"
        self.layout[new] = self.layout.pop(table)
        yield f"ALTER TABLE {table} RENAME TO {name}"

    def drop_table(self, table: str) -> Sql:
        if table != self.tables[0]:
            self.tables.remove(table)
            yield f"DROP TABLE {table}"

    def compact(self, function: str, table: str, options: str = "") -> Sql:
        """DuckDB fails on a partition whose files lie in several directories, so skips that."""
        scattered = f"""
            SELECT 1 FROM (
                SELECT any_value(partition_id) AS id, parse_dirpath(any_value(path)) AS directory,
                    list(partition_value ORDER BY partition_key_index) AS key
                FROM {METADATA}.ducklake_data_file
                JOIN {METADATA}.ducklake_file_partition_value USING (data_file_id)
                WHERE end_snapshot IS NULL GROUP BY data_file_id)
            GROUP BY id, key HAVING count(DISTINCT directory) > 1"""
        if not self.con.execute(scattered).fetchall():
            schema, name = literals(table)
            yield f"CALL ducklake_{function}('lake', {name}, schema => {schema}{options})"

    def merge_files(self, table: str) -> Sql:
        return self.compact("merge_adjacent_files", table)

    def flush(self, _table: str) -> Sql:
        yield "CALL ducklake_flush_inlined_data('lake')"

    def rewrite(self, table: str) -> Sql:
        return self.compact("rewrite_data_files", table, ", delete_threshold => 0.01")

    def expire(self, _table: str) -> Sql:
        found = self.con.execute(f"SELECT snapshot_id FROM {METADATA}.ducklake_snapshot").fetchall()
        if old := sorted(snapshot for (snapshot,) in found)[:-1]:
            some = self.rng.randint(1, min(len(old), 6))
            versions = self.rng.choice([old[:some], sorted(self.rng.sample(old, some))])
            yield f"CALL ducklake_expire_snapshots('lake', versions => {versions})"

    def clean_up(self, _table: str) -> Sql:
        yield "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)"

    def set_option(self, table: str) -> Sql:
        option = self.rng.choice(list(OPTIONS))
        schema, name = literals(table)
        scope = self.rng.choice(
            ["", f", schema => {schema}", f", schema => {schema}, table_name => {name}"]
        )
        yield f"CALL lake.set_option('{option}', {quote(self.rng.choice(OPTIONS[option]))}{scope})"
