"""Between Arrow data and FlightData messages."""

import struct
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from harness.messages import pb


def schema(data: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(data))


def decode(messages: Iterable[Any]) -> pa.Table:
    """The table in a stream, or in the start of one."""
    parts = []
    for message in messages:
        header = message.header + bytes(-len(message.header) % 8)
        parts += [struct.pack("<ii", -1, len(header)), header, message.body]
    return pa.ipc.open_stream(b"".join(parts)).read_all()


def encode(descriptor: Any, batch: pa.RecordBatch | None) -> list[Any]:
    """A DoPut's messages. With no batch there is only a schema of no columns."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, pa.schema([]) if batch is None else batch.schema) as writer:
        if batch is not None:
            writer.write_batch(batch)
    messages = [
        pb.FlightData(header=bytes(part.metadata), body=bytes(part.body or b""))
        for part in pa.ipc.MessageReader.open_stream(sink.getvalue())
    ]
    messages[0].flight_descriptor.CopyFrom(descriptor)
    return messages


def parameters(*columns: Any) -> pa.RecordBatch:
    """A batch with a column, given as a list or an array, for each placeholder."""
    return pa.record_batch(list(columns), names=[str(index) for index in range(len(columns))])


def rows(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))
