"""Study code runs here: one child process for each job, forked from a warm parent that never holds data."""
