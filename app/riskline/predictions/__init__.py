"""The prediction log: an inbox of packed rows, and the indexed table they move to."""
