"""What a bank's own command has chosen. None of it comes from the coordinator."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from ringfence.consortium.kits import Kit


@dataclass(frozen=True)
class Site:
    kit: Kit
    data: str  # a file or, on Spark, also a folder, a pattern or a URL
    out: Path
    edges: Path | None = None
    mapping: Path | None = None
    spark: str | None = None

    def to_json(self) -> str:
        """For the processes that FLARE launches, which start in another folder."""
        data = self.data if "://" in self.data else Path(self.data)
        fields = vars(self) | {"data": data}
        return msgspec.json.encode(fields, enc_hook=lambda path: str(path.resolve())).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return msgspec.json.decode(text, type=cls, dec_hook=lambda _, path: Path(path))
