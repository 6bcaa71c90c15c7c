"""What the figures rest on: the groups, and what was left out, repeated or not acquired."""
