"""Kernelproof: an index of GPU kernels whose numbers can be trusted."""
