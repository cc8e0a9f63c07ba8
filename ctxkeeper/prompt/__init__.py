"""A request as policies see it: our blocks, where they stand, and how far each text is from the end."""
