"""Models, their versions and their champions."""
