"""Readers of packages with an IMS manifest: Common Cartridge, Canvas and Blackboard."""
