"""What the tests that run virtprof share."""
