"""HL7 v2 messages, single or batched."""
