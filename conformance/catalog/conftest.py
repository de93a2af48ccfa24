"""One lake with every feature, imported and served once. Tests that edit it take a copy."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import program

from . import lakes


@dataclass
class Lake:
    directory: Path
    marks: dict[str, int]

    def copy_catalog(self, directory):
        """Copies the SQLite file alone. Its data path still leads to the original files."""
        directory.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(self.directory / "lake.sqlite", directory))


@pytest.fixture(scope="package")
def lake(tmp_path_factory):
    directory = tmp_path_factory.mktemp("every_feature")
    return Lake(directory, lakes.write_every_feature(directory))


@pytest.fixture(scope="package")
def catalog(lake, tmp_path_factory):
    directory = tmp_path_factory.mktemp("imported") / "catalog"
    program.run("import", f"sqlite:{lake.directory}/lake.sqlite", directory)
    return directory


@pytest.fixture(scope="package")
def server(catalog):
    with program.serve(catalog) as running:
        yield running


@pytest.fixture
def sql(server):
    with server.session() as session:
        yield session


@pytest.fixture(scope="module", params=lakes.MARKS)
def pinned(request, lake, server):
    """A snapshot id, our session at that snapshot, and DuckDB at the same one."""
    snapshot = lake.marks[request.param]
    with (
        server.session(snapshot) as ours,
        lakes.duckdb_at(lake.directory, snapshot) as theirs,
    ):
        yield snapshot, ours, theirs
