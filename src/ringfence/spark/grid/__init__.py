"""The grid of `compare` on Spark: resampling on the workers, MLlib and `xgboost.spark`."""
