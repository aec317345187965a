"""What the notebooks need beyond the verbs: the judges of their exercises."""
