"""Retention, erasure of a person, and deletion of models."""
