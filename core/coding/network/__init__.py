"""The default model: one network over all of a visit's sources and the codes recorded so far."""
