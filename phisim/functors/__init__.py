"""Turning a plain Python function into a program that every executor can run."""


class UnsupportedError(Exception):
    """Code that cannot become a kernel. The functor adds the line to the message."""
