"""What the library raises when its input is at fault. Messages never quote a record."""


class RisklineError(Exception):
    """Something that the user can put right; the message says how."""


class TableError(RisklineError):
    """A file cannot be read as a table, or can be read in more than one way."""


class LimitError(RisklineError):
    """An input is past a stated limit of size."""


class RecipeError(RisklineError, ValueError):
    """A recipe or parameter is invalid, or does not fit the table."""


class TrainingError(RisklineError, ValueError):
    """The data cannot give a model."""


class BundleError(RisklineError):
    """A bundle is damaged, or in a format that this release does not read."""
