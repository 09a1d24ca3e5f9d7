"""Reading CSV and JSONL files that grow."""
