"""What programs use to talk to Mulligan."""
