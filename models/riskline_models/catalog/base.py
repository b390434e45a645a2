"""What a method declares about itself. The API reads this without importing scikit-learn."""

from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """A method's entry in the catalogue; its estimator inherits the fields as its constructor.

    Declare each tunable as `name: Annotated[type, pydantic.Field(limits, description)] = default`.
    The defaults are the `default` variant. The fields here are set by training, not by recipes.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    estimator: ClassVar[str]
    """Where the estimator is, as `module:Class`."""
    published: ClassVar[dict[str, Any] | None] = None
    """The values that make it the paper's recipe."""

    code_counts: tuple[int, ...] | None = None
    """For each column, how many level codes it takes, or 0 for a number. None is all numbers."""
    scales: tuple[str, ...] | None = None
    """For each column, its measurement scale."""
    column_names: tuple[str, ...] | None = None
    level_names: tuple[tuple[str, ...], ...] | None = None
    random_state: int | None = 0
    n_jobs: int = 1
