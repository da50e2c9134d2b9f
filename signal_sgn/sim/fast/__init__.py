"""The tuned path for lowered networks: a whole clip in one compiled call. It equals the general engine."""
