"""Volume, drift and live performance from aggregates, and the alerts that they raise."""
