"""An app's command: its parameters and placeholders."""
