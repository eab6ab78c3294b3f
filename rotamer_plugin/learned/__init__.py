"""The learned energy: the same Markov random field, with potentials fitted to crystals."""
