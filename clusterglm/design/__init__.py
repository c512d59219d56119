"""The model matrix X as arithmetic on codes, so that no dummy column is ever built."""
