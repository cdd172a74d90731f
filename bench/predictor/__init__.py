"""What the predictor part compares, and the figures, targets and plot made of its cells."""
