"""Many cases: worker processes, a cluster, a watched folder, and delivery to an archive."""
