"""PySpark's daemon with the libraries loaded, for the tests' local Spark.

Spark forks a new worker after each task that fails or is not read to its end. Each would otherwise
spend seconds on imports, and then walk all that it imported after every task.
"""

import gc

import numpy as np
import sklearn.neighbors  # noqa: F401
from pyspark import daemon

import ringfence.spark.engine
import ringfence.spark.scoring  # noqa: F401
from ringfence.models.trees.shapley import subtree_sums

if __name__ == "__main__":
    subtree_sums(np.zeros(1, np.int64), np.zeros(1))  # Numba sets itself up at the first call
    gc.freeze()
    daemon.manager()
