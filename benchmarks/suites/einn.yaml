description: The EINN paper's setting, all six models and the baselines, both protocols
data: sim-einn
protocols: {grouped: 10, family: 5, forward: 5, paper: 5}
optional: [family, forward]
rows: {train: 210, test: 90}
settings: {epochs: 200, batch: 10, augmentation: mixup, scaling: channel}
add_plugins: true
learning_curve: [auto, mean, ridge, ridge-per-line]
models: [auto, lstm, cnn-lstm, afw-cnn, afw-lstm, cnn, einn, einn-fixed, mean, knn, ridge, ridge-per-line, pls, gp]
