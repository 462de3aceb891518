"""How a paper's table is run and printed."""

import argparse
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.stats import sem, t

# Takes whether to run at full size, and the seeds. Gives the header, and then each row.
Table = Callable[[bool, range], Iterable[Sequence[str]]]


def intervals(by_seed: Sequence[Sequence[float]]) -> list[str]:
    """Each figure's mean over the seeds, with its 95% interval by Student's t."""
    figures = np.array(by_seed)
    if len(figures) == 1:
        return [f"{figure:.3f}" for figure in figures[0]]
    margins = t.ppf(0.975, len(figures) - 1) * sem(figures)
    return [f"{m:.3f} ± {e:.3f}" for m, e in zip(figures.mean(axis=0), margins, strict=True)]


def main(*tables: Table) -> None:
    """Print the tables as Markdown."""
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help=", ".join(table.__name__ for table in tables))
    parser.add_argument("--full", action="store_true", help="all rows and rounds")
    parser.add_argument("--seeds", type=int, help="how many: 3, or 5 with --full")
    asked = parser.parse_args()
    seeds = range(asked.seeds or (5 if asked.full else 3))
    for table in tables:
        if not asked.names or table.__name__ in asked.names:
            print(f"\n{table.__name__}, {'full' if asked.full else 'quick'}, {len(seeds)} seeds\n")
            for number, cells in enumerate(table(asked.full, seeds)):
                rule = "\n|" + " --- |" * len(cells) if number == 0 else ""
                print(f"| {' | '.join(cells)} |{rule}", flush=True)
