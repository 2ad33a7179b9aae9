"""From rows and settings to a tuned model."""
