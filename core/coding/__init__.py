"""ICD-10 suggestions and checks for a hospital visit."""
