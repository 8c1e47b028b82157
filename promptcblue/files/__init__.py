"""Files in and out, and the limits on what is read."""
