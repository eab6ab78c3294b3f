"""Running one job on each of many files, on one machine or on a cluster."""
