"""Labelled frames from photos, folders, data sets and bags."""
