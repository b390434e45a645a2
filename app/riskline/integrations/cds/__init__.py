"""CDS Hooks 2.0: a card with the risk when a clinician opens a chart."""
