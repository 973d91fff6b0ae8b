"""Code sets: which codes exist, what they are called, and the rules that bind them."""
