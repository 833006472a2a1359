"""Learns objects apart from their surroundings: masks, statistics and the locator."""
