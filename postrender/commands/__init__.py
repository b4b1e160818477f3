"""What each command does. A command takes a `Run`, and returns its exit code."""
