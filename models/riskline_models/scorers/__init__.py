"""Every kind of step and scorer. Nothing here imports scikit-learn or training code."""
