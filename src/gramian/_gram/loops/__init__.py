"""Blocks of kernel values between rows of numbers, which are dense, wide or sparse."""
