"""`Idempotency-Key`: a repeated POST does its work once."""
