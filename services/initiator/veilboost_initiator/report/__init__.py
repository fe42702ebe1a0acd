"""The model report: what the partners' data is worth, and how the model behaves."""
