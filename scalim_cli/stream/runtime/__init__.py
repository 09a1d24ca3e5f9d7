"""What running steps share: record batches, keys, state, and the network between them."""
