"""The protein-dependent library: each residue's own rotamers, ranked by marginal probability."""
