"""From a checkpoint to a graph. No later stage knows Signal-SGN++."""
