"""A catalog's raw keys and values, through SlateDB's own Python binding."""

import asyncio
from pathlib import Path

from slatedb.uniffi import DbBuilder, DbReaderBuilder, KeyRange, ObjectStore, ReaderMode

ENVELOPE = b"\x01SDKV"


def read(catalog: Path) -> dict[bytes, bytes]:
    async def scan() -> dict[bytes, bytes]:
        builder = DbReaderBuilder(str(catalog), ObjectStore.resolve("file:///"))
        builder.with_reader_mode(ReaderMode.FOLLOW_LATEST())
        reader = await builder.build()
        everything = KeyRange(start=None, start_inclusive=False, end=None, end_inclusive=False)
        entries, found = await reader.scan(everything), {}
        while entry := await entries.next():
            found[entry.key] = entry.value
        await reader.shutdown()
        return found

    return asyncio.run(scan())


def write(catalog: Path, entries: dict[bytes, bytes]) -> None:
    """Puts entries into a store, which is made if need be."""

    async def put() -> None:
        db = await DbBuilder(str(catalog), ObjectStore.resolve("file:///")).build()
        for key, value in entries.items():
            await db.put(key, value)
        await db.flush()
        await db.shutdown()

    asyncio.run(put())
