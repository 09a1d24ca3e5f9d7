"""Writers, shared files, staging and publishing."""
