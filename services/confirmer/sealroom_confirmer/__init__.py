"""The confirmer service."""
