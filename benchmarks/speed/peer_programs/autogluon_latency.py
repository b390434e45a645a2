"""Print AutoGluon's median seconds for one record. Arguments: TABLE.csv TARGET FOLDER"""

import statistics
import sys
import time
from pathlib import Path

import pandas as pd
from autogluon.tabular import TabularPredictor

table, target, folder = pd.read_csv(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
if not (folder / "fitted").exists():
    TabularPredictor(target, eval_metric="roc_auc", path=str(folder), verbosity=0).fit(
        table,
        presets="best_quality",
        time_limit=90,
        num_bag_folds=5,
        num_stack_levels=0,
        dynamic_stacking=False,
        num_cpus=1,
        excluded_model_types=["NN_TORCH", "FASTAI"],
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    (folder / "fitted").touch()
predictor = TabularPredictor.load(str(folder), verbosity=0)
predictor.persist()
seconds = []
for row in range(30):
    record = table.iloc[[row]].drop(columns=target)
    started = time.perf_counter()
    predictor.predict_proba(record)
    seconds.append(time.perf_counter() - started)
print(statistics.median(seconds))
