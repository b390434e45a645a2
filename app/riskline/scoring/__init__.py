"""The scoring core, and the native route on it."""
