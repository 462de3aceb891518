"""Input past a stated limit is refused before it takes up memory."""

import subprocess
import sys
import zipfile

import polars as pl
import xlsxwriter

from ringfence.data.formats.reading import MAX_TEXT_BYTES

# The cap is set once the libraries have reserved their address space, and leaves 256 MB more.
READ_EACH = """
import io, resource, sys, fastexcel, polars as pl
from ringfence.data.formats.reading import read_table
from ringfence.data.formats.toml_files import read_toml
from ringfence.errors import RingfenceError
from pathlib import Path

read_table(sys.argv[1])
cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 2**28
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in map(Path, sys.argv[2:]):
    try:
        (read_toml if path.suffix == ".toml" else read_table)(path)
    except RingfenceError as error:
        print(error)
"""


def huge(path, beginning, n_bytes=2**30):
    """The rest is a hole, which takes no disk."""
    with path.open("w") as file:
        file.write(beginning)
        file.truncate(n_bytes)
    return path


def sheet_that_hides_its_size(path):
    with xlsxwriter.Workbook(honest := path.with_stem("honest")) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with zipfile.ZipFile(honest) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"A1:XFD1048576", b"A1:A1"))
    return path


def test_each_limit_holds_under_a_cap_on_memory(tmp_path):
    names = [f"c{k}" for k in range(200_000)]
    pl.DataFrame({"x": [1]}).write_parquet(small := tmp_path / "small.parquet")
    pl.DataFrame(dict.fromkeys(names[:10_001], 1)).write_parquet(wide := tmp_path / "wide.parquet")
    causes = {
        huge(tmp_path / "long.csv", "a,b\n", MAX_TEXT_BYTES + 1): "limit for text",
        huge(tmp_path / "wide.csv", ",".join(names)): "limit is 10,000",
        huge(tmp_path / "wide.jsonl", "{" + ",".join(f'"{n}":1' for n in names)): "limit is 10,000",
        wide: "limit is 10,000",
        sheet_that_hides_its_size(tmp_path / "far.xlsx"): "cells a sheet",
        huge(tmp_path / "job.toml", ""): "too large for settings",
    }
    command = [sys.executable, "-c", READ_EACH, small, *causes]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    for cause, line in zip(causes.values(), done.stdout.splitlines(), strict=True):
        assert cause in line
