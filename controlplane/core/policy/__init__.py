"""Policy keys and their values, and how scopes combine into the policy in force."""
