"""Apache Fluss's KV record batch, written from its layout and sharing no code with the program."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

# Length, magic and checksum; then what the checksum covers.
FRAME = struct.Struct("<ibI")
HEADER = struct.Struct("<hbqii")

Record = tuple[bytes, bytes]


@dataclass(frozen=True)
class Batch:
    schema_id: int
    writer_id: int
    sequence: int
    records: list[Record]
    """Keys and values. An empty value is a tombstone."""

    def encode(self) -> bytes:
        parts = [HEADER.pack(self.schema_id, 0, self.writer_id, self.sequence, len(self.records))]
        for key, value in self.records:
            record = _varint(len(key)) + key + value
            parts += [struct.pack("<i", len(record)), record]
        body = b"".join(parts)
        return FRAME.pack(FRAME.size - 4 + len(body), 0, crc32c(body)) + body


def decode(data: bytes, *, checksums: bool = True) -> Iterator[Batch]:
    """The batches that make up `data`. Checksums are slow in Python."""
    at = 0
    while at < len(data):
        length, magic, checksum = FRAME.unpack_from(data, at)
        end = at + 4 + length
        if magic != 0 or end > len(data):
            raise ValueError(f"no whole batch at {at}")
        if checksums and checksum != crc32c(data[at + FRAME.size : end]):
            raise ValueError(f"a bad checksum at {at}")
        schema_id, attributes, writer_id, sequence, count = HEADER.unpack_from(
            data, at + FRAME.size
        )
        at += FRAME.size + HEADER.size
        records = []
        for _ in range(count):
            record_end = at + 4 + struct.unpack_from("<i", data, at)[0]
            key_length, at = _read_varint(data, at + 4)
            records.append((data[at : at + key_length], data[at + key_length : record_end]))
            at = record_end
        if attributes != 0 or at != end:
            raise ValueError(f"a malformed batch ends at {end}")
        yield Batch(schema_id, writer_id, sequence, records)


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    if data[at] < 128:
        return data[at], at + 1
    higher, end = _read_varint(data, at + 1)
    return higher << 7 | data[at] & 127, end
