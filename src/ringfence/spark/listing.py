"""The files that a path stands for, and their names as Hadoop takes them."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from ringfence.errors import RingfenceError

_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4", ".snappy", ".deflate")


class File(NamedTuple):
    name: str
    size: int
    code: int  # stands for the name in each row

    @property
    def is_compressed(self) -> bool:
        return self.name.lower().endswith(_COMPRESSED)

    @property
    def ending(self) -> str:
        path = PurePosixPath(self.name.lower())
        return (path.with_suffix("") if self.is_compressed else path).suffix


def list_files(spark: SparkSession, path: str) -> list[File]:
    """In order of name. As in Spark, those that are empty or start with `_` or `.` are left out."""
    try:
        listing = binary_files(spark, [as_pattern(path)]).select(
            "_metadata.file_path", "length", file_code()
        )
        found = listing.collect()
    except AnalysisException:
        raise RingfenceError(f"{path}: No such file or folder. Check the path.") from None
    files = sorted(File(name_of(uri), size, code) for uri, size, code in found if size)
    if not files:
        raise RingfenceError(f"{path}: There is nothing to read. Check the path.")
    if len(endings := {file.ending for file in files}) > 1:
        raise RingfenceError(
            f"{path} holds files of several kinds ({', '.join(sorted(endings))}). "
            "Choose one with a pattern in quotes, as in 'folder/*.csv'."
        )
    return files


def name_of(uri: str) -> str:
    return re.sub("^file:/+", "/", unquote(uri))


def as_pattern(path: str) -> str:
    """A file that exists is no pattern, whatever its name."""
    return as_literal(str(Path(path).absolute())) if Path(path).exists() else path


def as_literal(name: str) -> str:
    escaped = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", name)
    return f"file:{escaped}" if name.startswith("/") else escaped


def file_code() -> Column:
    return sql.xxhash64("_metadata.file_path")


def binary_files(spark: SparkSession, patterns: list[str]) -> DataFrame:
    return spark.read.load(patterns, format="binaryFile", recursiveFileLookup=True)
