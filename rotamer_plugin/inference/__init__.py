"""Inference and search on energy graphs. Nothing here knows chemistry."""

# Each method is the function of this name in the module of this name.
METHODS = {
    "lbp": "loopy_bp",
    "gbp": "generalised_bp",
    "mf": "mean_field",
    "trbp": "tree_reweighted_bp",
}
