"""Folders and zips: what they hold, and which case each file belongs to."""
