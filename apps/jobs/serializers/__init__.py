"""What users send about jobs, and what they get back."""
