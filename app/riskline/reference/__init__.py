"""The OpenAPI document, which differs by caller."""
