"""Knows the families of models: the keys that each reads, and the layers that they make.

A new family is an entry in `families.yml`, and perhaps a function in `compositions.py`.
"""
