"""Text as models write it: thinking, conversations, and the masks that hide identities."""
