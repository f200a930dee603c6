"""Items, images, readers and splits."""
