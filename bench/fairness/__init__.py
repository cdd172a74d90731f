"""The benchmark of shares and compute limits: its cases, and the figures that follow from them."""
