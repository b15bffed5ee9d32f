"""Frames and sequences from the lake, and their augmentation."""
