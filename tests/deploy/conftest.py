from slurm import slurm  # noqa: F401
