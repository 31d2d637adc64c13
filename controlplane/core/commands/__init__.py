"""What an app runs: its command or function, with its parameters and placeholders."""
