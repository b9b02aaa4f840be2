"""The path that every kernel call shares: check its tensors, dispatch, run and record."""
