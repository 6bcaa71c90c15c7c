"""The uncertainty of rates and spreads, where pairs that share a person are dependent."""
