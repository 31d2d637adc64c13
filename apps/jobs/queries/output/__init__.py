"""Both streams of an attempt's log, in the order in which its worker read them."""
