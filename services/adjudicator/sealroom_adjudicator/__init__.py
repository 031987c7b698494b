"""The adjudicator freezes development and writes the one decision, from the ledger's evidence alone."""
