"""The columns that a model reads, as all banks agree on them."""

from typing import Literal

import msgspec

from ringfence.data.roles import Kind, Roles

CATEGORY_BUCKETS = 1024


class Feature(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One row of the feature matrix.

    A number is itself, a date is days since 1970, a category is its hash bucket, and a gap is NaN.
    """

    name: str
    kind: Kind
    # "column": a cell of the row. "clock": derived from its time. "account": from the earlier rows
    # of its account. "network": from other accounts' rows too, so never shared in private mode.
    source: Literal["column", "clock", "account", "network"] = "column"


class Schema(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    roles: Roles
    features: tuple[Feature, ...]
