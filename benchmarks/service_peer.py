"""The peer in `service.py`: a probability and three reasons from XGBoost, and nothing stored."""

import math
from typing import Any

import numpy as np
import xgboost
from fastapi import FastAPI

app = FastAPI()
booster = xgboost.Booster({"nthread": 1}, model_file="peer.json")
names = booster.feature_names


@app.post("/v1/decisions")
async def decide(payment: dict[str, Any]) -> dict[str, Any]:
    row = xgboost.DMatrix(np.array([[payment.get(name) for name in names]], np.float32), nthread=1)
    effects = booster.predict(row, pred_contribs=True, validate_features=False)[0]
    strongest = np.argsort(-effects[:-1])[:3]
    return {
        "probability": 1 / (1 + math.exp(-float(effects.sum()))),
        "reasons": [{"feature": names[i], "effect": float(effects[i])} for i in strongest],
    }
