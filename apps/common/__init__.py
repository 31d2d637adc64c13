"""Small tools that several apps use."""
