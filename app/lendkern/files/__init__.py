"""Storage for model files and training data, in a folder or in S3."""
