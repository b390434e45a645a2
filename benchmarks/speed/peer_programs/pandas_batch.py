"""Score a CSV as it is usually done. Arguments: MODEL_FOLDER IN.csv OUT.csv"""

import sys

import joblib
import pandas as pd

pipeline = joblib.load(f"{sys.argv[1]}/pipeline.joblib")
table = pd.read_csv(sys.argv[2])
table["probability"] = pipeline.predict_proba(table)[:, 1]
table[["id", "probability"]].to_csv(sys.argv[3], index=False)
