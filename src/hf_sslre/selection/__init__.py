"""Evidence on each label, the label model that weighs it, and the verdicts."""
