"""Measuring a model from honest predictions. NumPy only, so that the API can use it too."""
