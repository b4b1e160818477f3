"""What Helm itself refuses after the post-renderer has run. Nothing may be written to the cluster ahead of that."""
