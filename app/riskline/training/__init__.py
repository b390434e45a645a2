"""Training as a job, and the decision to promote its result."""
