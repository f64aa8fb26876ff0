"""What a model says: its columns, its θ, its likelihood and its reward."""
