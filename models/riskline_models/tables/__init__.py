"""One reader for the files that people have. Importing this package does not load polars."""

from riskline_models.tables.options import MAX_BYTES, ReadOptions

__all__ = ["MAX_BYTES", "ReadOptions"]
