"""One fitted model that stands in for measurements: `fit`, `predict`, its uncertainty and its file."""
