"""Describes the kinds of layer that models are made of. Each adds its calls to a step."""
