"""The places that a run's results go to, each a `Target` of the publisher."""
