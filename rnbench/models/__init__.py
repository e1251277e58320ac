"""The contract that every model meets, its adapters, and the built-in models."""
