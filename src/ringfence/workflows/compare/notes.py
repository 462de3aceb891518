"""What a reader of a comparison should know before trusting it."""

from collections.abc import Iterator

from ringfence.learn.imbalance import NEIGHBOURS
from ringfence.workflows.compare.folds import Counted, Layout
from ringfence.workflows.compare.options import Options
from ringfence.workflows.compare.search import Searched
from ringfence.workflows.compare.tally import Tally

# Of each label. With fewer, resamples are all too much alike.
_FEWEST_ROWS = 10
_FEWEST_GROUPS = 5


def is_mostly_luck(rows: Tally) -> bool:
    """An account's rows are all in one group, so many frauds may be only a few cases."""
    return rows.rarer < _FEWEST_ROWS or rows.fewest_groups < _FEWEST_GROUPS


def cautions(
    layout: Layout, tested: Tally, options: Options, searched: Searched | None
) -> Iterator[str]:
    if is_mostly_luck(tested):
        few = f"only {tested.rarer}" if tested.rarer < _FEWEST_ROWS else "only a few accounts"
        yield (
            f"The test rows hold {few} of the rarer label, so the figures and the ranking are "
            "mostly luck, and the intervals are too narrow."
        )
    yield from _on_the_split(layout, options)
    yield from _on_strategies(layout.folds[0].training, options)
    if searched and not searched.entries:
        yield "The search ended before any settings had been through all folds. Raise --search."


def _on_the_split(layout: Layout, options: Options) -> Iterator[str]:
    if len(layout.folds) < options.n_folds:
        yield f"Only {len(layout.folds)} of the {options.n_folds} folds could hold both labels."
    if options.roles.time and options.split == "random":
        yield (
            "With --split random, models learn from rows that are later than those they are "
            "tested on, which flatters them. Leave it out to test on the latest rows."
        )


def _on_strategies(training: Counted, options: Options) -> Iterator[str]:
    for strategy in options.strategies:
        if strategy != "none" and not training.changed_by(strategy):
            yield (
                f"The labels are already as even as '{strategy}' would make them, so its cells "
                "are those of 'none'."
            )
    n_rare = training.rarer
    if n_rare <= NEIGHBOURS and any(training.recipe(name).made for name in options.strategies):
        way = f"{n_rare - 1} neighbours, not {NEIGHBOURS}" if n_rare > 1 else "copies"
        yield f"With {n_rare} of the rarer label to train on, SMOTE used {way}."
