"""Moving studies on, and saying where they stand and what they would cost."""
