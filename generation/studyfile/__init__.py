"""A study file: its shape, its checks, and the requests that it stands for."""
