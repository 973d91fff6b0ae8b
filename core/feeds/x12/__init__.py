"""X12 837 claims, professional and institutional, in versions 5010 and 4010."""
