"""Finding card numbers wherever they appear, and putting tokens in their place."""

import base64
import re
from typing import Any

import msgspec

from ringfence.errors import RingfenceError
from ringfence.service.vault import Vault

Record = dict[str, Any]

_SHORTEST, _LONGEST = 13, 19
_SMALLEST = 10.0 ** (_SHORTEST - 1)
_digit_run = re.compile(rf"\d(?:[\s.,_/\-–—]{{0,3}}\d){{{_SHORTEST - 1},}}")
_digit_group = re.compile(r"\d+")
# Compact JSON has spaces only inside text, so this finds the numbers that sentences quote.
_quoted_number = re.compile(rb"(?<=[ (])-?\d[\d,]{%d,}" % (_SHORTEST - 1))
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)


class Cards:
    """The same number always gets the same token, such as `card_1111_mzxw6ytboi5dsnzq`."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._clean_names = ""  # payments mostly have the same fields as the one before

    def mask(self, text: str) -> str:
        return _digit_run.sub(self._mask_run, text)

    def hide(self, record: Record) -> tuple[Record, bytes | None]:
        """The record with tokens and, if it had card numbers, those fields encrypted."""
        if (names := "|".join(record)) != self._clean_names:
            if self.mask(names) != names:
                raise RingfenceError("A field's name holds a card number. Send it as a value.")
            self._clean_names = names
        masked = {}
        for name, value in record.items():
            if type(value) is str:
                if len(value) >= _SHORTEST and (hidden := self.mask(value)) != value:
                    masked[name] = hidden
            elif value is not None and abs(value) >= _SMALLEST:
                digits = str(int(value))
                if (hidden := self.mask(digits)) != digits:
                    masked[name] = hidden
        if not masked:
            return record, None
        originals = msgspec.json.encode({name: record[name] for name in masked})
        return record | masked, self._vault.encrypt(originals)

    def reveal(self, inputs: str, encrypted: bytes | None) -> Record:
        """The record as it was sent, from what was stored of it."""
        record: Record = msgspec.json.decode(inputs)
        return record | msgspec.json.decode(self._vault.decrypt(encrypted)) if encrypted else record

    def _mask_run(self, run: re.Match[str]) -> str:
        """A card may stand among other groups of digits, such as its expiry date."""
        text, groups = run[0], list(_digit_group.finditer(run[0]))
        pieces, done = [], 0
        for first, opening in enumerate(groups):
            digits = ""
            for group in groups[first : first + _LONGEST] if opening.start() >= done else ():
                digits += group[0]
                # A card could hide anywhere in a longer unbroken number.
                if len(opening[0]) > _LONGEST or _is_card(digits):
                    pieces += [text[done : opening.start()], self._token(digits)]
                    done = group.end()
                    break
        return "".join(pieces) + text[done:]

    def _token(self, digits: str) -> str:
        code = base64.b32encode(self._vault.mac("card", digits.encode())[:10]).decode().lower()
        return f"card_{digits[-4:]}_{code}"


def without_long_numbers(decision: bytes) -> bytes:
    """Reasons quote numeric fields, and a card number may have been sent in one."""
    return _quoted_number.sub(b"[hidden]", decision)


def _is_card(digits: str) -> bool:
    """Luhn's check. Times such as 1767225600000 or 20260101093000 begin as no card does."""
    if not _SHORTEST <= len(digits) <= _LONGEST or int(digits[:2]) < 22:
        return False
    values = [int(digit) for digit in reversed(digits)]
    return (sum(values[::2]) + sum(_DOUBLED[value] for value in values[1::2])) % 10 == 0
