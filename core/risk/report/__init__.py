"""The evidence for a risk model, for a clinical lead to decide on."""
