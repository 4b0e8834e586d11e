"""Reads a trace of `torch.profiler` as the calls that a model made, with the time of each."""
