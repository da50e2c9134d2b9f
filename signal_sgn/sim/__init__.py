"""The event engine, the energy accounts and verification. Needs no torch."""
