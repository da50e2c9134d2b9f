"""Train Signal-SGN++, export it to NIR and Lava, and count every synaptic event."""

__version__ = "0.3.0"
