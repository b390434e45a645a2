"""Majority penalising, minority upsampling and a six-layer network."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from riskline_models.catalog.base import Parameters


@dataclass(kw_only=True, eq=False, repr=False)
class MpmuAnnParameters(Parameters):
    name: ClassVar[str] = "mpmu_ann"
    summary: ClassVar[str] = (
        "Small neural networks, after majority penalising and minority upsampling "
        "(Deshpande and Ragha 2024)."
    )
    estimator: ClassVar[str] = "riskline_models.methods.mpmu_ann:MpmuAnnClassifier"
    published: ClassVar[dict[str, Any]] = {
        "scaling": "unit_rows",
        "ramps": 0,
        "coefficient": 0.7,
        "upsampling": 1.0,
        "restore_prior": False,
        "networks": 1,
        "first_width": 64,
        "second_width": 32,
        "linear_path": False,
        "dropout": 0.2,
        "prior_strength": 0.0,
        "learning_rate": 0.001,
        "batch_size": 32,
        "epochs": 100,
        "early_stopping": False,
    }

    scaling: Annotated[
        Literal["columns", "unit_rows", "none"],
        Field(
            description="Standardise each column, scale each row to length 1 (step 1), or neither."
        ),
    ] = "columns"
    ramps: Annotated[
        int,
        Field(ge=0, le=32, description="Extra inputs for each number, one for each quantile band."),
    ] = 6
    clusters: Annotated[
        int | None,
        Field(ge=1, le=100, description="Clusters in step 2; null sets them by the imbalance."),
    ] = None
    threshold: Annotated[
        float,
        Field(ge=0, description="The least minority-to-majority ratio of a penalised cluster."),
    ] = 0.3
    coefficient: Annotated[
        float | None,
        Field(ge=0, le=10, description="The strength of step 4; null tries 0 and 0.7."),
    ] = None
    upsampling: Annotated[
        float | None,
        Field(ge=0, le=1, description="The share of the class gap to close; null tries 0 and 1."),
    ] = None
    restore_prior: Annotated[
        bool, Field(description="Take upsampling's shift of the log-odds out again.")
    ] = True
    networks: Annotated[int, Field(ge=1, le=16, description="Networks to average.")] = 4
    first_width: Annotated[int, Field(ge=1, le=256, description="Units in hidden layer 1.")] = 16
    second_width: Annotated[int, Field(ge=1, le=256, description="Units in hidden layer 2.")] = 8
    linear_path: Annotated[
        bool, Field(description="Also connect the inputs straight to the output unit.")
    ] = True
    dropout: Annotated[
        float, Field(ge=0, le=0.9, description="The share of hidden units dropped for a row.")
    ] = 0.1
    prior_strength: Annotated[
        float,
        Field(ge=0, le=10_000, description="The L2 penalty on weights, against the summed loss."),
    ] = 20.0
    learning_rate: Annotated[float, Field(gt=0, le=1, description="Adam's step size.")] = 0.005
    batch_size: Annotated[
        int | None,
        Field(ge=8, le=4096, description="Rows for each step; null sets it by the table's size."),
    ] = None
    epochs: Annotated[int, Field(ge=1, le=1000, description="The most passes over the rows.")] = 100
    row_budget: Annotated[
        int,
        Field(
            ge=1000,
            le=100_000_000,
            description="Make only as many passes (2 or more) as visit this many rows.",
        ),
    ] = 1_000_000
    early_stopping: Annotated[
        bool,
        Field(description="Keep the running average of weights that is best on validation rows."),
    ] = True
