"""What a simulated policy plays against."""
