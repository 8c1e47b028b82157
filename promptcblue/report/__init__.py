"""Presenting scores to people."""
