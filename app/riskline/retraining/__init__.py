"""Retraining without a person, and trying a version on live traffic."""
