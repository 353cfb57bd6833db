"""A study's way from its file to trials, grades and items."""
