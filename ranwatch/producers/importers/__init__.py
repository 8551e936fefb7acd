"""Operators' own files to records."""
