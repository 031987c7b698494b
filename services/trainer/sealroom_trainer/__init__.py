"""The trainer runs fits. It sees only what custodians deliver, and can write to the ledger but not read it."""
