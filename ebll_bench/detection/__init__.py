"""Teaches objects in one place, and scores how well they are found in others."""
