"""Running a command on each of many files."""
