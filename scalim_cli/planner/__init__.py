"""Pure passes that turn a demand into the work it takes."""
