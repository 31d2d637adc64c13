"""Runs the tasks of a Django site. Django is the site's own, so it is loaded by name."""
