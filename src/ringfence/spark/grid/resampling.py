"""A strategy for a rare label, carried out on the workers. The driver sees only counts."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from pyspark import RDD

from ringfence.data.rows import Rows
from ringfence.learn.imbalance import Recipe, smote
from ringfence.learn.sampling import uniform
from ringfence.workflows.compare.profile import count_labels
from ringfence.workflows.compare.split import Selection

# Rare rows that SMOTE searches together. More are dealt at random into groups of about this many.
NEIGHBOURHOOD = 20_000
_CELLS_A_PIECE = 2**20
_ROWS_A_PIECE = 2**14  # one category may become 128 columns, and a piece is one value to the JVM


class Piece(NamedTuple):
    x: np.ndarray  # (n_features, n_rows)
    labels: np.ndarray


class Resampled(NamedTuple):
    pieces: RDD[Piece]
    sizes: np.ndarray  # the rows in each partition


@dataclass(frozen=True, kw_only=True)
class Resampler:
    rows: Selection
    recipe: Recipe
    categories: np.ndarray  # a mask of features
    seed: int
    copies: bool = False  # new rows are copies of rare ones, and do not lie between them

    def apply(self, partitions: RDD[Rows]) -> Resampled:
        """Exactly as many rows as on one machine, with the new ones spread evenly."""
        counts = np.array(partitions.map(partial(count_labels, self.rows)).collect())
        rare, common = counts[:, self.recipe.rare], counts[:, 1 - self.recipe.rare]
        kept = _whole(common * self.recipe.kept)
        made = _whole(np.full(len(counts), rare.sum() * self.recipe.made / len(counts)))
        n_groups = min(math.ceil(rare.sum() / NEIGHBOURHOOD), len(counts))
        if made.any():
            dealt = partitions.flatMap(partial(self._deal, n_groups, len(counts)))
            sources = partitions.zip(dealt.partitionBy(len(counts), int).values().glom())
        else:
            sources = partitions.map(lambda rows: (rows, []))
        pieces = sources.mapPartitionsWithIndex(partial(self._pieces, kept, made))
        return Resampled(pieces, rare + kept + made)

    def _deal(self, n_groups: int, n_parts: int, rows: Rows) -> Iterator[tuple[int, Rows]]:
        """Each partition gets a whole group of rare rows, so neighbours meet wherever they lay."""
        rare = rows.take(np.flatnonzero(self.rows.mask(rows) & (rows.labels == self.recipe.rare)))
        homes = (uniform(rare.keys, self.seed, "neighbourhood") * n_groups).astype(np.int64)
        groups = [rare.take(np.flatnonzero(homes == group)) for group in range(n_groups)]
        return ((part, groups[part % n_groups]) for part in range(n_parts))

    def _pieces(
        self,
        kept: np.ndarray,
        made: np.ndarray,
        part: int,
        sources: Iterable[tuple[Rows, list[Rows]]],
    ) -> Iterator[Piece]:
        ((rows, group),) = sources
        for chosen in self._in_pieces(self._real(rows, kept[part])):
            yield Piece(rows.features[:, chosen], rows.labels[chosen])
        if made[part]:
            for x in self._new(Rows.join(group), made[:part].sum(), made[part]):
                yield Piece(x, np.full(x.shape[1], self.recipe.rare, np.uint8))

    def _real(self, rows: Rows, n_kept: int) -> np.ndarray:
        """In order of their hashes, so that the file's order does not matter."""
        chosen = np.flatnonzero(self.rows.mask(rows))
        chosen = chosen[np.argsort(uniform(rows.keys[chosen], self.seed, "undersample"))]
        is_common = rows.labels[chosen] != self.recipe.rare
        return chosen[~is_common | (np.cumsum(is_common) <= n_kept)]

    def _new(self, rare: Rows, n_before: int, n_new: int) -> Iterator[np.ndarray]:
        x, columns = rare.features[:, np.argsort(rare.keys)], np.arange(n_new)
        if self.copies:  # in turn, going on from where the partitions before left off
            columns = (n_before + columns) % len(rare)
        else:
            x, _ = smote(x, self.categories, n_new, np.random.default_rng([self.seed, n_before]))
        return (x[:, chosen] for chosen in self._in_pieces(columns))

    def _in_pieces(self, chosen: np.ndarray) -> Iterator[np.ndarray]:
        size = min(max(_CELLS_A_PIECE // len(self.categories), 1), _ROWS_A_PIECE)
        return (chosen[first : first + size] for first in range(0, len(chosen), size))


def _whole(shares: np.ndarray) -> np.ndarray:
    """Round each share so that their sum is rounded only once."""
    return np.diff(np.cumsum(shares).round(), prepend=0).astype(np.int64)
