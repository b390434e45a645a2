"""Fit a scikit-learn pipeline, and save it for ONNX Runtime and MLServer.

Arguments: TABLE.csv TARGET forest|linear FOLDER
"""

import json
import sys
from pathlib import Path

import joblib
import pandas as pd
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

table, target, kind, folder = pd.read_csv(sys.argv[1]), sys.argv[2], sys.argv[3], Path(sys.argv[4])
labels = pd.factorize(table.pop(target), sort=True)[0]
numbers = list(table.select_dtypes("number"))
texts = [name for name in table if name not in numbers]
encoder = make_column_transformer(
    (StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), texts)
)
classifier = RandomForestClassifier(random_state=0) if kind == "forest" else LogisticRegression()
pipeline = make_pipeline(encoder, classifier).fit(table, labels)

inputs = [(n, (FloatTensorType if n in numbers else StringTensorType)([None, 1])) for n in table]
graph = to_onnx(pipeline, initial_types=inputs, options={id(classifier): {"zipmap": False}})
served = {
    "name": "peer",
    "implementation": "mlserver_sklearn.SKLearnModel",
    "parameters": {"uri": "../pipeline.joblib", "extra": {"predict_fn": "predict_proba"}},
}
batching = {"max_batch_size": 16, "max_batch_time": 0.005}
for name, settings in (("plain", served), ("batching", served | batching)):
    (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / name / "model-settings.json").write_text(json.dumps(settings))
joblib.dump(pipeline, folder / "pipeline.joblib")
(folder / "model.onnx").write_bytes(graph.SerializeToString())
