"""The papers' tables, run again: `python -m benchmarks.papers.fedgat [--full] [TABLE...]`."""
