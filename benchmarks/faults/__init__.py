"""Faults done to a real deployment, and what must hold afterwards."""
