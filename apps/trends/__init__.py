"""A queue's or an app's figures over time."""
