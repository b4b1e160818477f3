"""The edits that are made whatever the API server would say."""
