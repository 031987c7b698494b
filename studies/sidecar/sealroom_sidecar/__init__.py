"""A four-symbol memory beside a frozen language model. See docs/sidecar.md."""
