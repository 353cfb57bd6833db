"""Claims put into sentences, with the examples that go beside them."""
