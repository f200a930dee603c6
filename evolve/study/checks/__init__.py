"""Checks that a study can run: of the machine, the inputs and the models."""
