"""Grading responses to questions from data: math, exact text, code, or a user's own function."""
