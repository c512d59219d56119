"""Worked solutions and practice problems. Results import this only when asked to explain."""
