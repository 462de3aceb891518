"""Units such as `thousand EUR`, `percent` and `months`, and the factor between two of them."""

from fractions import Fraction

from ringfence.data.roles import fold
from ringfence.errors import RingfenceError


def _by_spelling(sizes: dict[str, Fraction | int]) -> dict[str, Fraction]:
    return {word: Fraction(size) for words, size in sizes.items() for word in words.split()}


_PERCENT = "percent percentage %"
_MULTIPLES = _by_spelling(
    {
        "one ones fraction ratio share": 1,
        "hundred hundreds": 100,
        "thousand thousands": 10**3,
        "ten-thousand ten-thousands": 10**4,
        "lakh lakhs": 10**5,
        "million millions": 10**6,
        "crore crores": 10**7,
        "billion billions": 10**9,
        f"{_PERCENT} cent cents": Fraction(1, 100),
        "permille": Fraction(1, 1000),
        "basis-point basis-points bp bps": Fraction(1, 10**4),
    }
)
_YEAR = Fraction(1461, 4)
_DAYS = _by_spelling(
    {
        "second seconds": Fraction(1, 86400),
        "minute minutes": Fraction(1, 1440),
        "hour hours": Fraction(1, 24),
        "day days": 1,
        "week weeks": 7,
        "month months": _YEAR / 12,
        "quarter quarters": _YEAR / 4,
        "year years": _YEAR,
    }
)


def is_percent(unit: str | None) -> bool:
    return unit is not None and not set(_words(unit)).isdisjoint(_PERCENT.split())


def factor(own: str, agreed: str | None) -> Fraction:
    """What a number in the unit `own` is multiplied by to be in the unit `agreed`."""
    (size, power, rest), (agreed_size, agreed_power, agreed_rest) = map(_parse, (own, agreed or ""))
    if power != agreed_power or rest not in ([], agreed_rest):
        target = f"'{agreed}'" if agreed else "a column with no agreed unit"
        raise RingfenceError(
            f"Cannot convert '{own}' to {target}. Agree on a unit under [units], or give the "
            "factor instead, as in times = 1.08."
        )
    return size / agreed_size


def _words(unit: str) -> list[str]:
    return fold(unit).replace("ten thousand", "ten-thousand").replace("basis ", "basis-").split()


def _parse(unit: str) -> tuple[Fraction, int, list[str]]:
    """The unit's size, the power of time in it, and its other words, such as a currency."""
    size, power, sign, rest = Fraction(1), 0, 1, []
    for word in _words(unit.replace("/", " per ").replace("per cent", "percent")):
        if word in ("per", "a"):
            sign = -1
        elif word in _MULTIPLES or word in _DAYS:
            size *= (_MULTIPLES | _DAYS)[word] ** sign
            power += sign * (word in _DAYS)
        elif word != "of":
            rest.append(word)
    return size, power, rest
