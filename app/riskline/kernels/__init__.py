"""Compiling the library's loops once after an install, before a job has to wait for them."""
