"""Validated settings and presets, one module per command."""
