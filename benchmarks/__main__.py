"""Run every benchmark, each in a process of its own: `python -m benchmarks`."""

import subprocess
import sys

for name in (
    "quality",
    "speed",
    "trees",
    "history",
    "engines",
    "service",
    "consortium",
    "shift",
    "attacks",
    "inversion",
    "neural",
):
    print(f"\n# {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
