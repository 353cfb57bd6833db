"""The section on rated scores: its figures, its tables, its warnings and its methods."""
