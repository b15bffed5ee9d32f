"""Faster forms of an image network, for inference: packed for a CPU, int8, and CUDA graphs."""
