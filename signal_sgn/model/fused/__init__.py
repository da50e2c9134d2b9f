"""Compiled CPU paths for training. Each is tested equal to the plain torch that other devices run."""
