"""SQL that reads a cell as Ringfence does, in one text that SQLite and PostgreSQL both run."""

import textwrap
import zlib
from collections.abc import Iterable

from ringfence.data.cells import BLANKS, canonical_text
from ringfence.data.schema import CATEGORY_BUCKETS

# Latin, Greek, Cyrillic and Armenian letters, then punctuation and full-width forms.
_FOLDED = (range(0x80, 0x590), range(0x1E00, 0x1F00), range(0x2000, 0x2030), range(0xFF00, 0xFFA0))
_DIGITS = "'0123456789'"
_ALL_ONES = 2**32 - 1


def either(sqlite: str, postgresql: str) -> str:
    """PostgreSQL nests comments and SQLite does not, so each sees its own part only.

    No text from a user may be in either part, where it could end a comment.
    """
    return f"/*/**/ {sqlite} --*/ {postgresql}\n"


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


# Each is about a value called `cell`. PostgreSQL stops at digits that it cannot read.
_HAS_DIGITS = "cell::text ~ '[0-9]'"
HAS_DIGITS = either("cell GLOB '*[0-9]*'", _HAS_DIGITS)
NUMBER = (
    "CASE WHEN lower(CAST(cell AS TEXT)) = 'true' THEN 1\n"
    "WHEN lower(CAST(cell AS TEXT)) = 'false' THEN 0 WHEN\n"
    + either(
        "cell = CAST(cell AS NUMERIC) THEN cell + 0.0", f"{_HAS_DIGITS} THEN cell::text::float8"
    )
    + "END"
)
# Only a date that starts with its year is read, or PostgreSQL would guess at 01/02/2024.
# SQLite needs 2018/5/1 rewritten as 2018-05-01.
_FROM_DAY = f"substr(ltrim(substr(cell, 6), {_DIGITS}), 2)"
DAYS = either(
    "CASE WHEN cell GLOB '[12]???[-/][0-9]*' THEN julianday(printf('%.4s-%02d-%02d%s', cell, "
    f"substr(cell, 6), {_FROM_DAY}, ltrim({_FROM_DAY}, {_DIGITS}))) - 2440587.5 END",
    "CASE WHEN cell::text !~ '^ *[12][0-9]{3}[-/][0-9]' THEN NULL "
    "WHEN cell::text ~ ':.+[-+Z]' THEN date_part('epoch', cell::text::timestamptz) "
    "ELSE date_part('epoch', cell::text::timestamp) END / 86400",
)


def word_tables(cells: Iterable[str], table: str, known: Iterable[str]) -> str:
    """A WITH clause for `ringfence_words(cell, word, bucket)`: `canonical_text` and `bucket`.

    It has a row for each distinct text in the `cells`. Any letter in a `known` text is folded too.
    """
    distinct = "\n  UNION ".join(f"SELECT DISTINCT CAST({c} AS TEXT) FROM {table}" for c in cells)
    return "WITH RECURSIVE\n" + ",\n".join(
        (f"ringfence_cells(cell) AS (\n  {distinct}\n)", _folds(known), _folding(), _hashing())
    )


def _folds(known: Iterable[str]) -> str:
    letters = {chr(code) for block in _FOLDED for code in block}
    letters |= {letter for text in known for letter in text + text.upper() if not letter.isascii()}
    # Between two letters, so that a space is not trimmed.
    folded = {letter: (canonical_text(f"|{letter}|") or "")[1:-1] for letter in sorted(letters)}
    pairs = [f"({literal(a)},{literal(b)})" for a, b in folded.items() if a != b]
    rows = (",".join(pairs[first : first + 10]) for first in range(0, len(pairs), 10))
    return "ringfence_folds(letter, folded) AS (VALUES\n  " + ",\n  ".join(rows) + "\n)"


def _folding() -> str:
    codes = [ord(blank) for blank in BLANKS if blank != "\0"]
    escaped = "".join(f"\\{code:04x}" for code in codes)
    blanks = either(f"char({','.join(map(str, codes))})", f"U&'{escaped}'")
    ascii_lower = either(
        "lower(substr(rest, 1, 1))", 'lower(substr(rest, 1, 1) COLLATE "C") COLLATE "default"'
    )
    return textwrap.dedent(f"""\
        ringfence_folding(cell, rest, word) AS (
          SELECT cell, trim(cell, {blanks}\
          ), CAST('' AS TEXT) FROM ringfence_cells
          UNION ALL
          SELECT cell, substr(rest, 2), word || coalesce(folded, {ascii_lower}\
          ) FROM ringfence_folding LEFT JOIN ringfence_folds ON letter = substr(rest, 1, 1)
          WHERE rest <> ''
        ),
        ringfence_unpadded(cell, word) AS (  -- 5.0 is 5
          SELECT cell, CASE
            WHEN trim(substr(word, 1 + CAST(substr(word, 1, 1) = '-' AS INTEGER)), {_DIGITS}) = '.'
              AND substr(ltrim(word, '-'), 1, 1) <> '.' THEN rtrim(rtrim(word, '0'), '.')
            ELSE word END
          FROM ringfence_folding WHERE rest = '' AND word NOT IN ('', 'nan')
        )""")


def _hashing() -> str:
    """CRC-32, half a byte at a time. SQLite has no XOR, so that is `(a | b) - (a & b)`."""
    word = "CASE word WHEN '-0' THEN '0' ELSE word END"
    hexadecimal = either("lower(hex(word))", "encode(convert_to(word, 'UTF8'), 'hex')")
    steps = ", ".join(f"('{n:x}', {n}, {_crc_step(n)})" for n in range(16))
    return textwrap.dedent(f"""\
        ringfence_nibbles(digit, bits, step) AS (VALUES {steps}),
        ringfence_hashing(cell, word, digits, done, crc) AS (
          SELECT cell, word, {hexadecimal}\
          , 0, CAST({_ALL_ONES} AS BIGINT)
          FROM (SELECT cell, {word} AS word FROM ringfence_unpadded) AS words
          UNION ALL
          SELECT cell, word, digits, done + 1, ((crc >> 4) | mixed.step) - ((crc >> 4) & mixed.step)
          FROM ringfence_hashing
          JOIN ringfence_nibbles AS taken
            ON taken.digit = substr(digits, done + 2 - 2 * (done & 1), 1)
          JOIN ringfence_nibbles AS mixed
            ON mixed.bits = ((crc & 15) | taken.bits) - (crc & taken.bits)
          WHERE done < length(digits)
        ),
        ringfence_words(cell, word, bucket) AS (
          SELECT cell, word, ({_ALL_ONES} - crc) & {CATEGORY_BUCKETS - 1}
          FROM ringfence_hashing WHERE done = length(digits)
        )""")


def _crc_step(nibble: int) -> int:
    """A byte with this high half and no low one shifts four times for nothing."""
    return zlib.crc32(bytes([nibble << 4]), _ALL_ONES) ^ _ALL_ONES
