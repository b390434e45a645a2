"""Riskline's modelling library: tables in, calibrated models out. It needs no service."""
