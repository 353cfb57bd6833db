"""The site's pages. A view reads a request, calls an operation, and shows what came of it.

`persona_site/urls.py` says who may reach each view. Under a study's address, access is checked
before the view is called, and the view is given the `Study` itself.
"""
