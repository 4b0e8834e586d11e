"""Checks and times one kernel. Needs PyTorch and the standard library, nothing else.

`spec`, `result`, `expressions` and `client` do not import PyTorch, so the service may use them.
"""
