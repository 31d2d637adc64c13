"""Reading the history that suggestions rest on."""
