"""Mail: messages made from what a run wrote, the outbox in which they wait, and their sending."""
