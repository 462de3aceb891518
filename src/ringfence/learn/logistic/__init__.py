"""Logistic regression from exact sums, by Newton's method or by FedAvg."""

from ringfence.learn.logistic.fedavg import LocalDescent, PrepareDescent
from ringfence.learn.logistic.newton import NewtonSums, SetFoldWeights

__all__ = ["LocalDescent", "NewtonSums", "PrepareDescent", "SetFoldWeights"]
