"""What is read from a reply. Grading it against the right answer is one such measure."""
