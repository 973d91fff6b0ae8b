"""What the loop does with one partition of a log, whichever agent it serves."""
