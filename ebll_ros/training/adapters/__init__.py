"""Grows the adapter of a readout."""
