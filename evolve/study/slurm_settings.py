"""How a study is spread over a Slurm cluster."""

from evolve.data.schema import Settings


class SlurmSettings(Settings):
    pass
