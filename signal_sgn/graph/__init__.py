"""The graph of typed operations that every later stage works on, and its NIR form."""
