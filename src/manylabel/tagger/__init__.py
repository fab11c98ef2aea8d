"""Features, an estimator and names as one object; explanations; the model file."""
