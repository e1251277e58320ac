description: The EINN paper's grid of learning rate and filters, chosen on inner splits
extends: einn
protocols: {grouped: 5, paper: 1}
inner_splits: 3
add_plugins: false
learning_curve: []
models:
  - model: einn
    grid: {lr: [0.001, 0.01, 0.1], filters: [16, 32, 48, 64]}
  - mean
  - ridge
