"""What an upgrade would do, as one model from which text, Markdown and JSON are written. It only reads."""
