"""What an auditor does with finished evidence: carry it in one file, verify it offline, and replay it."""
