"""What a key costs."""
