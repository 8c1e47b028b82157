"""What a score alone does not say: its uncertainty, differences between files, and the kinds of error."""
