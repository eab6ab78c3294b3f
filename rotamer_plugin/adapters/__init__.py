"""Packing the objects of other tools: arrays, OpenMM models and MDTraj trajectories."""
