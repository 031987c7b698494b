"""The ledger's contents: its events, how they are signed, and the rules that order and charge them."""
