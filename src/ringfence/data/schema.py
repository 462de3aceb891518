"""The columns that a model reads, as all banks agree on them."""

from typing import Literal

import msgspec

from ringfence.data.roles import Kind, Roles

CATEGORY_BUCKETS = 1024


class Feature(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """One row of the feature matrix.

    A number is itself, a date is days since 1970, a category is its hash bucket, and a gap is NaN.
    """

    name: str
    kind: Kind
    # "column": a cell of the row. "clock": derived from its time. "account": from the earlier rows
    # of its account. "network": from other accounts' rows too, so never shared in private mode.
    # "graph": from its neighbours, and never shared in private mode either.
    # "special": which special code, if any, stood in a column of numbers.
    source: Literal["column", "special", "clock", "account", "network", "graph"] = "column"
    truths: bool = False  # an inferred number, of which some cells said true or false


class Relations(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a bank's rows are joined into a graph."""

    links: tuple[str, ...]  # columns in which an equal value joins two rows
    edges: tuple[str, ...]  # the kinds of edge in its edge files
    averages: bool  # whether the features include means over neighbours

    @property
    def names(self) -> tuple[str, ...]:
        return self.links + self.edges


class Schema(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    roles: Roles
    features: tuple[Feature, ...]
    relations: Relations | None = None

    @property
    def n_node_features(self) -> int:
        """The first features, which a graph keeps: a row's own, and its counts of neighbours."""
        n_counts = len(self.relations.names) if self.relations else 0
        return sum(feature.source != "graph" for feature in self.features) + n_counts
