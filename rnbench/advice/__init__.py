"""From a fitted model to decisions: saving it, predicting with it, and the effects of parts."""
