"""Other systems' protocols, each a thin adapter on the scoring core."""
