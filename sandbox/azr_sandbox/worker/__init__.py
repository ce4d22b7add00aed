"""The code that runs inside a fork server and its children.

A fork costs more with every page that the server has touched, so these modules import as little
as they can: no `typing`, `dataclasses`, `re` or `ast`.
"""
