"""The ways to ask a model for a reply: through an API, with local weights, or by a plug-in."""
