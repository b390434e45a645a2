"""The web console: pages over the same functions that the API calls."""
