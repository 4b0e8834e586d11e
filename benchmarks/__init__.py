"""Measurements of Kernelproof itself."""
