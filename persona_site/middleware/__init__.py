"""What is done around every request: safe headers, limits on size, and forms that act once."""
