"""One module for each view. All layout happens here, so the renderers know nothing of tensors."""
