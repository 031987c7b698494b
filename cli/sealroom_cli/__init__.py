"""The `sealroom` command."""
