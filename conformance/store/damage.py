"""Harms one file of a store."""

from dataclasses import dataclass
from pathlib import Path

KINDS = ("removed", "emptied", "flipped")


@dataclass(frozen=True)
class Damage:
    kind: str
    # Within the store.
    name: str
    # Which bit is flipped, counted from the file's start.
    bit: int = 100

    def __str__(self) -> str:
        return f"{self.name} {self.kind}" + (f" at bit {self.bit}" * (self.kind == "flipped"))

    def apply(self, store: Path) -> None:
        file = store / self.name
        if self.kind == "removed":
            file.unlink()
        elif self.kind == "emptied":
            file.write_bytes(b"")
        else:
            content = bytearray(file.read_bytes())
            content[self.bit // 8] ^= 1 << self.bit % 8
            file.write_bytes(content)
