"""An output folder: publishing, identity, what is current, what is owed, and earlier formats."""
