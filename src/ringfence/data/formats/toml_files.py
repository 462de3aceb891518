"""Reading the TOML files that people write, and writing text into them safely."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from ringfence.data.formats.decoding import decode
from ringfence.errors import RingfenceError

LARGEST_FILE = 4 * 2**20

_unprintable = re.compile(r"[\x7f-\x9f\u2028\u2029]")


def read_toml(path: Path) -> dict[str, Any]:
    """The file's settings, in whichever encoding an editor saved them."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise RingfenceError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > LARGEST_FILE:
        raise RingfenceError(
            f"{path} is over {LARGEST_FILE >> 20} MB, too large for settings. Name a .toml file."
        )
    try:
        return tomllib.loads(decode(data)[0])
    except (ValueError, RecursionError) as error:
        raise RingfenceError(
            f'{path} is not TOML: {error}. Write lines such as label = "is_fraud", with straight '
            "quotes around text and around any name that has a space or an accent."
        ) from None


def quoted(value: object) -> str:
    """Text, or a list of it, as TOML. It stays on one line, so it is safe in a comment too."""
    text = json.dumps(value, ensure_ascii=False)
    return _unprintable.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else quoted(name)
