"""What feeds mean: the mapping of each format to events, free of files and clocks."""
