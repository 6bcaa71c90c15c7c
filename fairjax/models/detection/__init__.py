"""Finding the face in a photograph."""
