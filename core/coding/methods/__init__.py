"""The methods of the Chiang Mai study, behind the same interface as the default model."""
