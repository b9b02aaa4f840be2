"""Traces: what happened, as plain data. A trace never holds a tensor."""
