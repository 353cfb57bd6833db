"""The queue of calls in the database, and the lanes in which a worker gets them answered."""
