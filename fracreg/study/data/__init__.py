"""Measurements and tables, from files as people save them, or from memory."""
