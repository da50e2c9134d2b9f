"""Skeleton files, joint layouts and the preparation of clips. Needs no torch."""
