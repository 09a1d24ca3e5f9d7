"""All that differs between POSIX and Windows: locks, access rights, files, signals and limits."""
