"""A queue of leased rows, each run in a child of a worker."""
