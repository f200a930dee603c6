"""How to start vLLM for a model."""

from evolve.data.schema import Settings


class Serving(Settings):
    pass
