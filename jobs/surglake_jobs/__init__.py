"""Thin Ray wrappers around the library."""
