"""Scoring a model against labels. Nothing here imports PyTorch."""
