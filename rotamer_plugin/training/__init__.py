"""Fitting the learned energy. Only this subpackage needs torch."""
