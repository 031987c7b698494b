"""The Sealroom library: what services, studies and the command line share."""
