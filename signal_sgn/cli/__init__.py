"""The commands. Each imports its libraries only after its arguments are parsed."""
