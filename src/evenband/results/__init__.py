"""What the result files hold. Reports read nothing else."""
