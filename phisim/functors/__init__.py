"""Turning a plain Python function into a program that every executor can run."""
