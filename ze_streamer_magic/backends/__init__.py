"""Tracers and counter sources, one package per vendor interface."""
