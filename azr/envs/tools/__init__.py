"""Tools that the model calls between its thoughts, and the turns that this takes."""
