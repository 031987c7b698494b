"""The adjudicator service."""
