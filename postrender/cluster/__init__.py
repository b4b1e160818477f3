"""The only code that looks at other processes, or runs helm or kubectl."""
