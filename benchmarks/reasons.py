"""Reasons on the `churn` starter: their agreement with shap, and their cost beside it.

python -m benchmarks.reasons [--records 60] [--references 6]

A reference is shap's permutation explainer, run long on 100 real rows. Agreement is the share of
a reference's top three fields that are found, averaged over references with different rows.
Their mean, which rests on all those rows, is a steadier reference and has its own column.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import combinations, count

import numpy as np
import shap

from benchmarks.data import SHARED
from riskline.starters.sources import FOLDER, starter_table
from riskline_models.bundle import read_bundle
from riskline_models.model import Model
from riskline_models.numeric import Floats
from riskline_models.reasons import explain

REFERENCE_ROWS = 100
REFERENCE_PERMUTATIONS = 32
RIVALS = ((100, 1), (100, 4), (400, 4))
"""Background rows and permutations, each of which shap walks in both directions."""

Explainer = Callable[[Floats], Floats]
_seeds = count()


def shap_explainer(model: Model, background: Floats, permutations: int) -> Explainer:
    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.PermutationExplainer(model.log_odds, masker, seed=next(_seeds))
    calls = permutations * (2 * background.shape[1] + 1)
    run = partial(explainer, max_evals=calls, batch_size=calls, silent=True)
    return lambda values: run(values).values


def one_by_one(explainer: Explainer, records: Floats) -> tuple[Floats, float]:
    """Return the contributions, and the milliseconds of CPU for a record once warm."""
    explainer(records[:1])
    start = time.process_time()
    contributions = np.vstack([explainer(record[None]) for record in records])
    return contributions, 1000 * (time.process_time() - start) / len(records)


def agreement(contributions: Floats, references: list[Floats]) -> float:
    ours, *theirs = (np.argsort(-np.abs(c), axis=1)[:, :3] for c in (contributions, *references))
    return float(np.mean([(ours[:, :, None] == top[:, None]).any(axis=2) for top in theirs]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=60)
    parser.add_argument("--references", type=int, default=6)
    options = parser.parse_args()
    model = read_bundle((FOLDER / "churn.riskline").read_bytes())
    values = model.encoder.encode_frame(starter_table("churn", SHARED / "data")).values
    shuffled = np.random.default_rng(0).permutation(values[~np.isnan(values).any(axis=1)])
    records, real = np.split(shuffled, [options.records])
    backgrounds = np.split(real[: options.references * REFERENCE_ROWS], options.references)
    references = [shap_explainer(model, b, REFERENCE_PERMUTATIONS)(records) for b in backgrounds]

    ours, our_cost = one_by_one(lambda rows: explain(model, rows)[0], records)
    pooled = np.mean(references, axis=0)
    print("| Explainer | Agrees with a reference | With their mean | ms a record | Times ours |")
    print("|---|---|---|---|---|")

    def show(name: str, found: Floats, cost: float) -> None:
        shares = f"{agreement(found, references):.1%} | {agreement(found, [pooled]):.1%}"
        print(f"| {name} | {shares} | {cost:.2f} | {cost / our_cost:.1f} |")

    show("Riskline", ours, our_cost)
    rivals = [(f"{rows} other real rows", real[-rows:], orders) for rows, orders in RIVALS]
    for name, background, orders in [*rivals, ("our background", model.background, 8)]:
        explainer = shap_explainer(model, background, orders)
        show(f"shap, {name}, {orders} x 2 orders", *one_by_one(explainer, records))
    for orders in (2, 4, 8):
        runs = [one_by_one(shap_explainer(model, b, orders), records) for b in backgrounds]
        shares = [agreement(run[0], [truth]) for run, truth in zip(runs, references, strict=True)]
        cost = min(cost for _, cost in runs)
        name = f"shap, the reference's own rows, {orders} x 2 orders"
        print(f"| {name} | {np.mean(shares):.1%} | | {cost:.2f} | {cost / our_cost:.1f} |")
    each = [agreement(ours, [truth]) for truth in references]
    among = [agreement(first, [second]) for first, second in combinations(references, 2)]
    print(f"\nRiskline agrees with single references on {min(each):.1%} to {max(each):.1%}.")
    print(f"The references agree with each other on {np.mean(among):.1%}.")


if __name__ == "__main__":
    main()
