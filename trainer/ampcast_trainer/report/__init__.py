"""`report.html`: what a training run found, in one file that needs nothing else."""
