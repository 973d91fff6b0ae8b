"""Files in, events out: finding, opening and reading what feeds deliver."""
