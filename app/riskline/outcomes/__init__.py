"""What became of each prediction: reported outcomes, and the labels that follow from them."""
