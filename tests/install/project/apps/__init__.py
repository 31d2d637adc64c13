"""A project's own package, with the name of one of the server's."""
