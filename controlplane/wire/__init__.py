"""What the scheduler and its workers say to each other, and how it travels."""
