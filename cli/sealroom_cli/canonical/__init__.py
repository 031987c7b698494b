"""The canonical lane: the git work, and the stops at which a run for the record waits for its operator."""
