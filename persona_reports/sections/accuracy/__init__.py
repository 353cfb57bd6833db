"""The section on accuracy: its figures, its tables and its warnings."""
