"""Pure decisions: state, policy, the time and a random draw go in; a decision with its reason comes out."""
