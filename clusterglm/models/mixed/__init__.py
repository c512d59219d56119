"""Models with random terms: their estimation, their bases, their tables and their tests."""
