from functools import partial

from riskline.datasets.service import get_dataset, load_frame
from riskline.jobs.running import RunningJob, task
from riskline.registry.tables import Version
from riskline.registry.versions import get_champion, register_version, store_bundle
from riskline.training.gate import Verdict, apply_verdict, judge
from riskline.training.schemas import PromoteRule
from riskline_models.bundle import write_bundle
from riskline_models.errors import RisklineError
from riskline_models.evaluation.metrics import compare
from riskline_models.evaluation.sample import Sample
from riskline_models.recipe import Recipe
from riskline_models.training.pipeline import Trained, rival_probabilities, train

_NOT_WORSE_MARGIN = 0.01


@task("training")
def run_training(running: RunningJob) -> None:
    context, name = running.context, running.job.model
    recipe = dict(running.job.payload["recipe"])
    rule, dataset_id = recipe.pop("promote"), recipe.pop("dataset")
    with context.database.read() as session:
        dataset = get_dataset(session, running.caller, dataset_id)
    frame = load_frame(context, dataset)
    trained = train(frame, Recipe.model_validate(recipe), progress=running.progress)
    bundle = store_bundle(context, write_bundle(trained.model))
    with context.database.read() as session:
        champion = get_champion(session, name)
    verdict = judge(rule, trained.model, champion, partial(_compare, rule, trained))
    with running.finish() as (session, job):
        version = register_version(session, job.created_by, name, bundle, "trained")
        verdict = apply_verdict(session, running.caller, version, verdict)
        report = trained.model.report
        job.result = {
            "version": version.number,
            "promoted": verdict.promote,
            "reason": verdict.reason,
            "auc": report["metrics"]["auc"],
            "excluded": report["excluded"],
            "warnings": report["warnings"],
        }


def _compare(rule: PromoteRule, trained: Trained, champion: Version) -> Verdict:
    try:
        theirs = rival_probabilities(trained, Recipe.model_validate(champion.recipe))
    except RisklineError as error:
        return Verdict(False, f"The champion's recipe does not fit this data. {error}")
    sample = Sample(trained.cases.y[trained.held_out], trained.probabilities)
    gain = compare(sample, sample.with_scores(theirs))["auc"]
    passes = gain["low"] > 0 if rule == "if_better" else gain["value"] >= -_NOT_WORSE_MARGIN
    reason = (
        f"On the same folds its AUC differs from that of version {champion.number}'s recipe by "
        f"{gain['value']:+.4f} (95% interval {gain['low']:+.4f} to {gain['high']:+.4f})."
    )
    return Verdict(passes, reason, champion.number)
