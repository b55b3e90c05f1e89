"""Evidence on each label, and the rules that turn it into a split."""
