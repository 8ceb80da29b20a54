"""Ways of answering the queries of operations, other than one plain request."""
