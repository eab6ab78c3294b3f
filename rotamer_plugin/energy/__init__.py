"""Energies: from a scene to candidate rotamers and their graph."""
