"""The public calls that run kernels: what each checks, and which plan it makes."""
