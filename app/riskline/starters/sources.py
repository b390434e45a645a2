"""The starters' training tables: public files, with readable names and metric units."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import polars as pl

from riskline_models.recipe import Recipe
from riskline_models.tables.reading import read_table

FOLDER = Path(__file__).parent

_KG_PER_POUND, _CM_PER_INCH = 0.45359237, 2.54


def _churn(frame: pl.DataFrame) -> pl.DataFrame:
    """Use the names and codes of `examples/telco.csv`, which holds the same customers."""

    def is_yes(column: str) -> pl.Expr:
        return (pl.col(column) == "Yes").cast(pl.Int64)

    return frame.select(
        customer_id="customerID",
        churn="Churn",
        female=(pl.col("gender") == "Female").cast(pl.Int64),
        senior_citizen="SeniorCitizen",
        partner=is_yes("Partner"),
        dependents=is_yes("Dependents"),
        tenure="tenure",
        phone_service=is_yes("PhoneService"),
        multiple_lines="MultipleLines",
        internet_service="InternetService",
        online_security="OnlineSecurity",
        online_backup="OnlineBackup",
        device_protection="DeviceProtection",
        tech_support="TechSupport",
        streaming_tv="StreamingTV",
        streaming_movies="StreamingMovies",
        contract="Contract",
        paperless_billing=is_yes("PaperlessBilling"),
        payment_method="PaymentMethod",
        monthly_charges="MonthlyCharges",
        total_charges="TotalCharges",
    )


def _preterm(frame: pl.DataFrame) -> pl.DataFrame:
    """Leave out `precare`, which leaks the pregnancy's length, and the US-only `pay` and `wic`."""
    words = {"y": "Yes", "n": "No"}
    return frame.select(
        preterm="preterm",
        pregnancy=pl.when(dplural=1).then(pl.lit("singleton")).otherwise(pl.lit("multiple")),
        mother_age="mager",
        father_age="fagecomb",
        diabetes=pl.col("urf_diab").replace(words),
        chronic_hypertension=pl.col("urf_chyper").replace(words),
        babies="dplural",
        prepregnancy_weight_kg=(pl.col("pwgt_r") * _KG_PER_POUND).round(1),
        height_cm=(pl.col("m_ht_in") * _CM_PER_INCH).round(1),
        cigarettes_before_pregnancy="cig_0",
        cigarettes_first_trimester="cig_1",
        prior_births_living="priorlive",
        prior_births_died="priordead",
        prior_other_outcomes="priorterm",
    )


def _cardio(frame: pl.DataFrame) -> pl.DataFrame:
    kinds = {
        "No, pre-diabetes or borderline diabetes": "Prediabetes",
        "Yes, but female told only during pregnancy": "Gestational",
    }
    return frame.select(
        heart_disease="Heart_Disease",
        general_health="General_Health",
        last_checkup="Checkup",
        exercise="Exercise",
        skin_cancer="Skin_Cancer",
        other_cancer="Other_Cancer",
        depression="Depression",
        diabetes=pl.col("Diabetes").replace(kinds),
        arthritis="Arthritis",
        sex="Sex",
        age_group="Age_Category",
        height_cm="Height_(cm)",
        weight_kg="Weight_(kg)",
        bmi="BMI",
        ever_smoked="Smoking_History",
        alcohol_days_per_month="Alcohol_Consumption",
        fruit_per_month="Fruit_Consumption",
        green_vegetables_per_month="Green_Vegetables_Consumption",
        fried_potatoes_per_month="FriedPotato_Consumption",
    )


class Source(NamedTuple):
    file: str
    reshape: Callable[[pl.DataFrame], pl.DataFrame]


SOURCES = {
    "churn": Source("WA_Fn-UseC_-Telco-Customer-Churn.csv", _churn),
    "preterm": Source("natality2014_preterm_antenatal.csv", _preterm),
    "cardio": Source("CVD_cleaned.csv", _cardio),
}


def starter_recipe(name: str) -> Recipe:
    return Recipe.model_validate_json((FOLDER / f"{name}.json").read_bytes())


def starter_table(name: str, data_dir: Path) -> pl.DataFrame:
    """Read a starter's public file, plain or gzipped, from `data_dir`."""
    file, reshape = SOURCES[name]
    zipped = data_dir / f"{file}.gz"
    return reshape(read_table(zipped if zipped.exists() else data_dir / file).frame)
