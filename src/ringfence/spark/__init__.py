"""Ringfence on a Spark cluster. Spark moves and keeps the rows; Ringfence's own code reads them."""

import warnings
from importlib.util import find_spec

from ringfence.errors import RingfenceError

if not (find_spec("pyspark") and find_spec("pandas")):
    raise RingfenceError("--spark needs PySpark. Run `pip install '.[spark]'` in the checkout.")

# PySpark imports pandas and warns about its version, but only Arrow carries the rows here.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
