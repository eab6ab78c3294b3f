"""Minimising and refining models in OpenMM, with the rotamer forces."""
