"""Training and evaluation in torch, in floating point and in the chip's integers."""
