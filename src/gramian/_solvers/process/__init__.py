"""Gaussian processes: learning their parameters, and their posterior for many samples."""
