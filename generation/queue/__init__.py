"""The queue of calls in the database, and the workers that get them answered.

A worker does so in lanes. A lane is a thread that works on one study's calls to one model.
"""
