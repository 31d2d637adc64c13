"""Runs programs and functions under bubblewrap, for `mulligan worker --sandbox`."""
