"""Fitting a library: structures, then filtered observations, then maps."""
