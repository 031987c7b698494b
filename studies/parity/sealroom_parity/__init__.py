"""Does a reimplementation learn like its reference? See docs/parity.md."""
