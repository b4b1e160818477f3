"""Gets each object past what the API server would refuse, or blocks the upgrade."""
