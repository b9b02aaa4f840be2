"""Kernels. Each public call checks its arguments, plans, dispatches, runs and records."""
