"""The rows of `verbs.py`: their inputs, our commands and functions, and the plain code beside them."""
