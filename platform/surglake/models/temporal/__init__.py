"""Networks over time: a vector for each sample in, phase logits out."""
