"""The runner of jobs and tool checks."""
