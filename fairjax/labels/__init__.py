"""The one way in: a file or arrays become people, groups, pairs and features."""
