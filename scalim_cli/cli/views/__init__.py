"""What the commands print: errors, progress, summaries, previews and plans."""
