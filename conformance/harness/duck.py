"""DuckDB with its DuckLake extension, loaded from PyPI packages so that no network is needed."""

import importlib.util
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import duckdb


def connect(*extensions: str) -> duckdb.DuckDBPyConnection:
    """Returns an in-memory connection with DuckLake and the named extensions loaded."""
    # DuckDB would hash each extension for every connection. `load` has that done once.
    config = {"autoinstall_known_extensions": False, "allow_unsigned_extensions": True}
    con = duckdb.connect(config=dict(config))
    for name in ("ducklake", *extensions):
        load(con, name)
    con.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return con


def load(con: duckdb.DuckDBPyConnection, name: str) -> None:
    con.execute(f"LOAD {quote(signed_extension(name))}")


@cache
def signed_extension(name: str) -> Path:
    """Its file, once DuckDB has found the signature to be that of its makers."""
    spec = importlib.util.find_spec(f"duckdb_extension_{name}")
    if spec is None or not spec.submodule_search_locations:
        raise SystemExit(f"no {name} extension: pip install -r conformance/requirements.txt")
    file = next(Path(spec.submodule_search_locations[0]).rglob(f"{name}.duckdb_extension"))
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as strict:
        strict.execute(f"LOAD {quote(file)}")
    return file


def sqlite_lake(directory: Path, options: str = "") -> duckdb.DuckDBPyConnection:
    """Opens or creates `directory`/lake.sqlite as the current catalog `lake`, with files in data/.

    `options` are further ATTACH options, such as "DATA_INLINING_ROW_LIMIT 0".
    """
    directory.mkdir(parents=True, exist_ok=True)
    con = connect("sqlite_scanner")
    source = quote(f"ducklake:sqlite:{directory / 'lake.sqlite'}")
    settings = [f"DATA_PATH {quote(f'{directory}/data/')}", *([options] if options else [])]
    con.execute(f"ATTACH {source} AS lake ({', '.join(settings)}); USE lake")
    return con


def edit(catalog: Path, script: str) -> None:
    """Changes a SQLite catalog behind DuckDB's back, in SQLite's SQL, to make a rare state."""
    with closing(sqlite3.connect(catalog)) as con:
        con.executescript(script)


def quote(text: object) -> str:
    """An SQL string literal."""
    return "'" + str(text).replace("'", "''") + "'"
