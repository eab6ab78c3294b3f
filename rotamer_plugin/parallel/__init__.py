"""Running one function on many items, on one machine or on a cluster."""
