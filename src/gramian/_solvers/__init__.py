"""Optimisation: arrays in, a result out."""
