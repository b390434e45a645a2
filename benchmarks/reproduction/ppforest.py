"""The churn paper's forest: its columns, its metrics, R's out-of-bag errors, and its speed."""

import time
import timeit
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.data import SETS, data_path, split
from riskline_models.catalog import create_estimator
from riskline_models.encoding import Encoder
from riskline_models.evaluation.metrics import auc, h_measure
from riskline_models.evaluation.sample import Sample
from riskline_models.methods.ppforest import ChiSquareSelector
from riskline_models.numeric import Floats, Integers
from riskline_models.preparation.cases import prepare
from riskline_models.preparation.gaps import fit_gaps
from riskline_models.recipe import Imputation, Recipe
from riskline_models.tables.reading import read_table

KEPT_IN_PAPER = {"telco": "12 of 20", "mlc": "7 of 21", "cell2cell": "44 of 78"}
ERRORS_IN_R = {"crab": "0.06", "fishcatch": "0.013-0.025", "olive": "0.047-0.049"}
ERRORS_IN_R |= {"wine": "0.017-0.028"}


class Split(NamedTuple):
    X: Floats
    y: Integers
    X_test: Floats
    y_test: Integers
    shared: dict[str, Any]


def prepared(name: str, imputation: Imputation, split_first: bool) -> Split:
    """Fill gaps from the training rows or, as the paper does, from the whole table."""
    data = SETS[name]
    frame = read_table(data.path).frame
    train, test = split(frame)
    recipe = Recipe(target=data.target, positive=data.positive, id_column=data.id_column)
    cases = prepare(train if split_first else frame, recipe)
    plan = fit_gaps(
        cases.values, cases.y, cases.schema, as_evidence=False, seed=0, imputation=imputation
    )
    encoder = Encoder(cases.schema)
    X, X_test = (plan.fill(encoder.encode_frame(part).values) for part in (train, test))
    y, y_test = ((part[data.target] == data.positive).to_numpy() * 1 for part in (train, test))
    return Split(X, y, X_test, y_test, plan.shared)


def selected_on_whole_table(data: Split) -> Split:
    selector = ChiSquareSelector(code_counts=data.shared["code_counts"])
    selector.fit(np.vstack([data.X, data.X_test]), np.append(data.y, data.y_test))
    kept = selector.get_support(indices=True)
    shared = {key: tuple(values[at] for at in kept) for key, values in data.shared.items()}
    return Split(data.X[:, kept], data.y, data.X_test[:, kept], data.y_test, shared)


def fit(data: Split, variant: str, **params: Any) -> Any:
    return create_estimator("ppforest", variant, params, **data.shared).fit(data.X, data.y)


def figures(model: Any, data: Split) -> list[str]:
    scores = model.predict_proba(data.X_test)[:, 1]
    flagged, events, sample = scores > 0.5, data.y_test == 1, Sample(data.y_test, scores)
    hits = (flagged & events).sum()
    values = [
        model.oob_error_,
        (flagged != events).mean(),
        hits / events.sum(),
        (~flagged & ~events).sum() / (~events).sum(),
        2 * hits / (flagged.sum() + events.sum()),
        h_measure(sample)["value"],
    ]
    return [*(f"{value:.3f}" for value in values), f"{auc(sample)['value']:.4f}"]


def churn_rows(name: str) -> Iterator[list[str]]:
    whole, honest = (prepared(name, "matching", split_first) for split_first in (False, True))
    selected, default = selected_on_whole_table(whole), prepared(name, "conditional", True)
    yield ["Reported", KEPT_IN_PAPER[name], *[""] * 7]
    for label, data, model in [
        ("LDA, paper's protocol", selected, fit(selected, "published", selection="none")),
        ("LDA, split first", honest, fit(honest, "published")),
        ("SVM, split first", honest, fit(honest, "published", index="svm")),
        ("Default, split first", default, fit(default, "default")),
    ]:
        yield [label, f"{model.selected_.sum()} of {whole.X.shape[1]}", *figures(model, data)]


def print_table(heading: str, rows: list[list[str]]) -> None:
    print(f"| {heading} |\n{'|---' * len(rows[0])}|")
    print("".join(f"| {' | '.join(row)} |\n" for row in rows), flush=True)


def error_on(name: str) -> str:
    frame = pl.read_csv(data_path(f"ppforest_{name}"), infer_schema_length=None)
    X = frame.select(pl.selectors.numeric().exclude("Type")).to_numpy()
    params = {"trees": 200, "selection": "none", "weak_share": 0}
    model = create_estimator("ppforest", "published", params).fit(X, frame["Type"].to_numpy())
    return f"{model.oob_error_:.3f}"


def speed_row(variant: str, data: Split) -> list[str]:
    best = partial(timeit.repeat, timer=time.process_time, repeat=5)
    fitting = min(best(partial(fit, data, variant), number=1))
    scorer = fit(data, variant).scorer_
    one, many = (
        min(best(partial(scorer.log_odds, data.X_test[:rows]), number=calls)) / calls
        for rows, calls in ((1, 2000), (1000, 20))
    )
    return [variant, f"{fitting:.3f}", f"{one * 1e6:.1f}", f"{many * 1e3:.2f}"]


def main() -> None:
    telco = prepared("telco", "matching", True)
    speeds = [speed_row(variant, telco) for variant in ("published", "default")]
    print_table("Telco, CPU time | Fit, s | One record, µs | 1,000 records, ms", speeds)
    errors = [[name, in_r, error_on(name)] for name, in_r in ERRORS_IN_R.items()]
    print_table("Out-of-bag error | R | Ours", errors)
    print_table(
        "Table | Forest | Columns | Out-of-bag error | Test error | Sensitivity | Specificity "
        "| F1 | H | AUC",
        [[name, *row] for name in KEPT_IN_PAPER for row in churn_rows(name)],
    )


if __name__ == "__main__":
    main()
