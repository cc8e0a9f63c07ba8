"""What is known of a provider's model: its limits, how it counts, and what its responses teach."""
