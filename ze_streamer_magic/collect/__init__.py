"""Starts and stops tracers and sampler processes, and turns what they saw into a recording."""
