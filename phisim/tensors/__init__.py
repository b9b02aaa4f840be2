"""Tensors: DenseTensor, the other kinds, and other libraries' arrays."""
