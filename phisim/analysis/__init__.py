"""Questions about real jobs: their memory snapshots, their models and their live arrays."""
