"""What users may do with jobs. Each function checks the role and the input, then makes the change."""
