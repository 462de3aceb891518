"""Run every benchmark but the papers' tables, each in its own process: `python -m benchmarks`."""

import subprocess
import sys

for name in (
    "paths",
    "quality",
    "speed",
    "credit",
    "shift",
    "scorecard",
    "trees",
    "history",
    "engines",
    "service",
    "consortium",
    "attacks",
    "inversion",
    "neural",
    "spark",
):
    print(f"\n# {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
