"""Mask -> static scene graph -> dynamic window."""
