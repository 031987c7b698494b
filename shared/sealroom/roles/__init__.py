"""What every role needs to be one: a key, a store, a guarded door, and a line to its peers."""
