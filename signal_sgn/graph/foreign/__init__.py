"""Any NIR graph, from any tool, as a graph of this package."""
