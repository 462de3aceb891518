"""Which bank each of the tables and mappings that a user names belongs to."""

import re
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.agreed.mapping_file import MappingSource, read_mapping
from ringfence.data.roles import Roles
from ringfence.data.splitting import MOST_BANKS
from ringfence.errors import RingfenceError
from ringfence.models.model import Table

Sources: TypeAlias = "Mapping[str, Table] | Sequence[str | PathLike[str]] | Table"
# Each bank's mapping by the bank's name, or one file for all banks.
Mappings: TypeAlias = "Mapping[str, MappingSource] | str | PathLike[str] | None"

_UNFIT_FOR_A_FILE_NAME = re.compile(r'[\\/:*?"<>|\x00-\x1f]|^\.|^$')


def named_sources(sources: Sources) -> "dict[str, Table]":
    if isinstance(sources, Mapping):
        named = list(sources.items())
    elif isinstance(sources, str | PathLike):
        named = [(bank_name(sources), sources)]
    elif not isinstance(sources, Sequence):
        named = [("bank", sources)]
    elif all(isinstance(source, str | PathLike) for source in sources):
        named = [(bank_name(source), source) for source in sources]
    else:
        raise RingfenceError('Frames need the names of their banks, as in {"north": frame}.')
    require_bank_names([name for name, _ in named])
    return dict(named)


def bank_name(path: str | PathLike[str]) -> str:
    """A pattern such as north/*.csv or north-*.csv is named after what comes before its star."""
    before, star, _ = str(path).partition("*")
    return Path(before.rstrip("-_.") if star else before).stem or "bank"


def require_bank_names(names: Sequence[str]) -> None:
    """A bank's name becomes its model's file name."""
    if len(names) > MOST_BANKS:
        raise RingfenceError(f"A run can have {MOST_BANKS} banks at most, not {len(names)}.")
    taken = {"shared"}
    for name in names:
        if not isinstance(name, str) or len(name) > 100 or _UNFIT_FOR_A_FILE_NAME.search(name):
            raise RingfenceError(f"{name!r} cannot name a bank. Use a short, plain file name.")
        if name.casefold() in taken:
            raise RingfenceError(
                f"Two models would be named {name}.model. A bank takes its file's name, so give "
                "each file a name of its own, other than 'shared'."
            )
        taken.add(name.casefold())


def mappings_by_bank(
    given: Mappings, banks: Collection[str], roles: Roles
) -> dict[str, BankMapping]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(banks, read_mapping(given, roles))
    if strangers := given.keys() - set(banks):
        raise RingfenceError(
            f"--mapping names {min(strangers)}, which is none of the banks: {', '.join(banks)}."
        )
    return {bank: read_mapping(given.get(bank), roles) for bank in banks}
