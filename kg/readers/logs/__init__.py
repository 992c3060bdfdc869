"""Readers that convert learning platform event logs to views."""
