"""Scoring a file as a job."""
