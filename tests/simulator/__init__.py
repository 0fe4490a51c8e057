"""What only the simulator does."""
