"""What the Hugging Face Trainer needs of a loader."""
