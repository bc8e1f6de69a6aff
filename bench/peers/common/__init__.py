"""What the peers share. Nothing here imports PyTorch or JAX."""
