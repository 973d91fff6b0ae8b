"""Disease risk from claims: weekly encodings, automata, and trees on top."""
