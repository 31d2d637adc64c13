"""Users, tokens and teams."""
