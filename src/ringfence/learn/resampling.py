"""A strategy for a rare label, as steps that each bank takes on its own rows."""

import numpy as np

from ringfence.federation.partition import Partition
from ringfence.federation.queries import Step
from ringfence.learn.census import Census
from ringfence.learn.imbalance import Recipe, smote
from ringfence.learn.sampling import FOLDS, folds, uniform
from ringfence.models.additive import Additive
from ringfence.models.blend import Blend
from ringfence.models.forest import Forest
from ringfence.models.neural.network import Network

_MOST_GROWTH = 4  # times a partition's rows, unless they stay within `_FEW_CELLS`
_FEW_CELLS = 1 << 28
_CELLS_BESIDE_FEATURES = 16  # a row's key, unit, margin and so on


class Undersample(Step, frozen=True, kw_only=True):
    """Keep a share of one label's rows, each by its own hash."""

    changes_rows = True

    label: int
    kept: float
    seed: int

    def apply(self, part: Partition) -> None:
        drawn = uniform(part.keys, self.seed, "undersample") < self.kept
        part.resample(np.flatnonzero(drawn | (part.labels != self.label)))


class Repeat(Step, frozen=True, kw_only=True):
    """Weigh one label by repeating its rows, which every learner honours. Copies share a fold."""

    changes_rows = True

    label: int
    times: float
    seed: int

    def apply(self, part: Partition) -> None:
        rounded = np.floor(self.times + uniform(part.keys, self.seed, "repeat"))
        copies = np.where(part.labels == self.label, rounded, 1)
        _require_room(part, copies.sum())
        part.resample(np.repeat(np.arange(len(part)), copies.astype(np.int64)))


class Synthesise(Step, frozen=True, kw_only=True):
    """SMOTE within each fold, so that no row is scored by trees that saw a part of it."""

    needs_all_rows = True

    label: int
    made: float
    categories: tuple[bool, ...]
    seed: int

    def apply(self, part: Partition) -> None:
        x, fold, rare = part.matrix(), folds(part.units, self.seed), part.labels == self.label
        _require_room(part, len(part) + self.made * np.count_nonzero(rare))
        random = np.random.default_rng(self.seed)
        origins, made = [np.arange(len(part))], []
        for number in range(FOLDS):
            rows = np.flatnonzero(rare & (fold == number))
            rows = rows[np.argsort(part.keys[rows])]  # so that the file's order does not matter
            n_new = round(self.made * len(rows))
            new, parents = smote(x[:, rows], np.array(self.categories), n_new, random)
            origins.append(rows[parents])
            made.append(new)
        part.resample(np.concatenate(origins), np.hstack((x, *made)))


class Restore(Step, frozen=True, kw_only=True):
    """Go back to the real rows. Those that were left out are scored by the model."""

    model: Blend
    correction: float

    def apply(self, part: Partition) -> None:
        if not all(isinstance(form, Additive | Forest | Network) for form in self.model.parts):
            raise ValueError("expected a model that scores each row by itself")
        self.model.check(part.n_features)
        # A model that cannot score must fail whether or not a row was left out.
        self.model.margin(np.zeros(part.n_features, np.float32))
        unseen = part.restore()
        part.margins[unseen] = self.model.margins(part.matrix(unseen))
        part.margins += self.correction


def steps_for(recipe: Recipe, categories: tuple[bool, ...], seed: int) -> list[Step]:
    rare, common = recipe.rare, 1 - recipe.rare
    steps: list[Step] = []
    if recipe.kept < 1:
        steps.append(Undersample(label=common, kept=recipe.kept, seed=seed))
    if recipe.made:
        steps.append(Synthesise(label=rare, made=recipe.made, categories=categories, seed=seed))
    if (times := recipe.weights[rare] / recipe.weights[common]) > 1:
        steps.append(Repeat(label=rare, times=times, seed=seed))
    return steps


def resampled(census: Census, recipe: Recipe) -> Census:
    """The counts that those steps should leave. Asking again would cost budget."""
    of_negatives, of_positives = (factor / min(recipe.weights) for factor in recipe.factors)
    return Census(census.negatives * of_negatives, census.positives * of_positives, census.rarer)


def _require_room(part: Partition, n_rows: float) -> None:
    few = _FEW_CELLS // (part.n_features + _CELLS_BESIDE_FEATURES)
    if not 0 <= n_rows <= max(_MOST_GROWTH * len(part), few):  # NaN fails too
        raise MemoryError("resampling would make too many rows")
