"""Small general tools. Nothing here knows about tensors."""
