"""Confining a process with what Linux itself offers, Landlock and seccomp, so that nothing has to be installed."""
