"""Signal-SGN++ in torch and snnTorch, its presets and its checkpoints."""
