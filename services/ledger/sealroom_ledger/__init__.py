"""The ledger appends signed entries, enforces order and budgets, and never updates or deletes."""
