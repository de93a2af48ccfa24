"""Shows that selective queries on a table of 5,000 files open only the files that can match.

    LAKEFLIGHT_BINARY=target/release/lakeflight python benches/lake/pruning.py DIRECTORY

DIRECTORY is filled on the first run and reused. DuckDB gives each answer, and counts the files
that hold its rows. Exits with 1 if an answer differs or another file is opened.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "conformance"))

from harness import duck, program
from harness.contents import Contents
from harness.served_lake import metric, reading

ROWS_PER_FILE = 200
FILES_PER_COMMIT = 100

# The table is partitioned by `batch`. The other columns rise with it, so their bounds are tight.
CONDITIONS = [
    "batch = 77",
    "id = 12345",
    "id BETWEEN 9900 AND 10500",
    "id IN (5, 5005, 15005)",
    "day = DATE '2020-01-05'",
    "label = 'item 0004321'",
    "batch < 50 AND id >= 9000",
    "id < 0",
]


def prepare(directory: Path, files: int) -> None:
    done = directory / "files"
    if done.exists():
        if int(done.read_text()) != files:
            raise SystemExit(f"{directory} holds {done.read_text()} files, not {files}")
        return
    if directory.exists() and any(directory.iterdir()):
        raise SystemExit(f"{directory} holds no finished lake: give an empty directory")
    with duck.sqlite_lake(directory) as con:
        con.execute("""
            SET threads = 1;
            CREATE TABLE events (id BIGINT, batch INTEGER, day DATE, label VARCHAR);
            ALTER TABLE events SET PARTITIONED BY (batch)""")
        for first in range(0, files, FILES_PER_COMMIT):
            last = min(first + FILES_PER_COMMIT, files)
            con.execute(f"""
                INSERT INTO events
                SELECT id, id // {ROWS_PER_FILE} AS batch,
                    DATE '2020-01-01' + (batch // 10)::INTEGER, format('item {{:07d}}', id)
                FROM range({first * ROWS_PER_FILE}, {last * ROWS_PER_FILE}) r(id)""")
        written = con.execute("SELECT count(*) FROM ducklake_list_files('lake', 'events')")
        if (count := written.fetchall()[0][0]) != files:
            raise SystemExit(f"DuckDB wrote {count} files, not {files}")
    done.write_text(str(files))


def milliseconds(engine: Callable[[str], object], sql: str) -> float:
    """The median of five runs."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        engine(sql)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--prepare-only", action="store_true", help="only fill the directory")
    args = parser.parse_args()
    directory = args.directory.resolve()
    prepare(directory, args.files)
    if args.prepare_only:
        return

    sound = True
    with tempfile.TemporaryDirectory() as catalog:
        program.run("import", f"sqlite:{directory / 'lake.sqlite'}", catalog)
        with duck.sqlite_lake(directory, "READ_ONLY") as con, reading(Path(catalog)) as reader:
            print("| Condition | Files that match | Opened | DuckDB ms | Lakeflight ms | Answer |")
            print("|---|--:|--:|--:|--:|---|")
            for condition in CONDITIONS:
                sql = f"SELECT * FROM events WHERE {condition}"
                problem = Contents.of(con, sql).differences(reader.query(sql))
                matching = len(con.execute(f"SELECT DISTINCT batch FROM ({sql})").fetchall())
                opened = metric(reader.plan(sql), "files_opened")
                theirs = milliseconds(lambda sql: con.execute(sql).to_arrow_table(), sql)
                ours = milliseconds(reader.query, sql)
                print(
                    f"| `{condition}` | {matching} | {opened} | {theirs:.1f} | {ours:.1f}"
                    f" | {problem or 'same'} |"
                )
                sound = sound and not problem and opened == matching
    sys.exit(0 if sound else 1)


if __name__ == "__main__":
    main()
