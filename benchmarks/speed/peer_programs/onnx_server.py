"""FastAPI, pydantic and ONNX Runtime at their fastest: an async route and one runtime thread."""

import os

import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import create_model

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(f"{os.environ['MODEL']}/model.onnx", options)
dtypes = {i.name: object if "string" in i.type else np.float32 for i in session.get_inputs()}
Record = create_model("Record", **{n: str if t is object else float for n, t in dtypes.items()})
app = FastAPI()


@app.post("/predict")
async def predict(records: list[Record]):
    columns = {
        name: np.array([getattr(record, name) for record in records], dtype).reshape(-1, 1)
        for name, dtype in dtypes.items()
    }
    [probabilities] = session.run(["probabilities"], columns)
    return {"probabilities": probabilities[:, 1].tolist()}
