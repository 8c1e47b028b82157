"""What training and generation share: devices, loading, the chat format, attention and the tuning methods."""
