"""What people and judges answer about a reply, and what Foil reads from one."""
