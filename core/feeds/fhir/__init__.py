"""FHIR R4 and STU3 in JSON: a resource, a Bundle or bulk NDJSON."""
