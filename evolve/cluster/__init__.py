"""vLLM's lifecycle, offline downloads and Slurm."""
