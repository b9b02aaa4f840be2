"""PyTorch's memory snapshots: `fields` reads one, `events` makes it a trace, `writer` goes back."""
