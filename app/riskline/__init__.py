"""The Riskline service."""
