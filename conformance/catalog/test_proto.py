"""proto/ is enough to read a catalog: no code of Lakeflight's takes part in the decoding."""

import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from google.protobuf import descriptor_pb2, message_factory

from harness import program

from . import lakes, stored

PROTO = program.ROOT / "proto"


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    """A class for every message, by its full name."""
    output = tmp_path_factory.mktemp("proto") / "descriptors"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}", "--include_imports"]
    subprocess.run([*protoc, f"-o{output}", *PROTO.rglob("*.proto")], check=True)
    files = descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file
    return message_factory.GetMessages(list(files))


@pytest.fixture(scope="module")
def entries(catalog):
    return stored.read(catalog)


def layouts():
    """Each row message's tag and key parts, as the comment above it gives them."""
    text = (PROTO / "lakeflight" / "rows.proto").read_text()
    found = re.findall(r"// Tag (\w\w); key ([\w, ]+)\.\nmessage (\w+)", text)
    return {name: (bytes.fromhex(tag), parts.split(", ")) for tag, parts, name in found}


def decode(kind, value):
    assert value.startswith(stored.ENVELOPE)
    return kind.FromString(value.removeprefix(stored.ENVELOPE))


def cell(row, name):
    if not row.HasField(name):
        return None
    value = getattr(row, name)
    return value.ToDatetime(UTC) if hasattr(value, "ToDatetime") else value


def key_part(value):
    if value is None:
        return b"\x00"
    return (b"\x01" if value < 0 else b"\x02") + value.to_bytes(8, signed=True)


def rows_of(name, messages, entries):
    tag, parts = layouts()[name]
    for key, value in entries.items():
        if key.startswith(tag):
            row = decode(messages[f"lakeflight.rows.{name}"], value)
            assert key[:-4] == tag + b"".join(key_part(cell(row, part)) for part in parts)
            yield row


def test_the_28_tables_decode_to_the_sources_rows(lake, messages, entries):
    names = list(layouts())[:28]
    assert names[-1] == "SchemaVersions"
    for name in names:
        table = "ducklake" + re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)
        columns = [row[1] for row in lakes.edit(lake.directory, f"PRAGMA table_info({table})")]
        expected = [
            [
                datetime.fromisoformat(value)
                if column in ("snapshot_time", "schedule_start")
                else value
                for column, value in zip(columns, row, strict=True)
            ]
            for row in lakes.edit(lake.directory, f"SELECT * FROM {table}")
        ]
        decoded = [[cell(row, c) for c in columns] for row in rows_of(name, messages, entries)]
        assert lakes.bag(decoded) == lakes.bag(expected), table


def test_inlined_rows_and_deletes_are_stored_too(lake, messages, entries):
    expected = [
        (table_id, version, *row)
        for table_id, table, version in lakes.edit(
            lake.directory, "SELECT * FROM ducklake_inlined_data_tables"
        )
        for row in lakes.edit(
            lake.directory, f"SELECT row_id, begin_snapshot, end_snapshot FROM {table}"
        )
    ]
    names = ["table_id", "schema_version", "row_id", "begin_snapshot", "end_snapshot"]
    rows = [[cell(row, n) for n in names] for row in rows_of("InlinedRow", messages, entries)]
    assert expected and lakes.bag(rows) == lakes.bag(expected)

    expected = lakes.edit(lake.directory, "SELECT 2, * FROM ducklake_inlined_delete_2")
    names = ["table_id", "data_file_id", "row_id", "begin_snapshot"]
    rows = [[cell(row, n) for n in names] for row in rows_of("InlinedDelete", messages, entries)]
    assert expected and lakes.bag(rows) == lakes.bag(expected)


def test_the_hot_key_names_the_newest_snapshot(lake, messages, entries):
    hot = decode(messages["lakeflight.system.HotKey"], entries[b"\xffhot-key"])
    assert (hot.current_snapshot_id, hot.unfinished) == (lake.marks["latest"], False)


def test_rocklakes_rows_decode_as_well(messages, tmp_path):
    root = shutil.copytree(program.FIXTURES / "rocklake" / "basic", tmp_path / "basic")
    kind = messages["lakeflight.rocklake.DataFile"]
    values = [value for key, value in stored.read(root / "catalog").items() if key[0] == 0x0B]
    assert sorted((row.path, row.file_size_bytes) for row in (decode(kind, v) for v in values)) == (
        sorted((file.name, file.stat().st_size) for file in root.rglob("*.parquet"))
    )
