"""Kernels on strings, bytes and lists of tokens."""
