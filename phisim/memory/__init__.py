"""Memory: sources of chunks, the pools that carve them, streams, devices and holders."""
