"""Passes over a graph, its mapping to cores, and the writers for Lava."""
