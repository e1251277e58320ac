description: The AFW-LSTM paper's setting, all six models and the baselines, both protocols
data: sim-afw
protocols: {grouped: 10, family: 5, forward: 5, paper: 3}
optional: [family, forward]
rows: {train: 80, test: 20, validation: 2}
settings: {epochs: 300, batch: 4, augmentation: cutmix-afw, scaling: channel}
add_plugins: true
learning_curve: [auto, mean, ridge, ridge-per-line]
models: [auto, lstm, cnn-lstm, afw-cnn, afw-lstm, cnn, einn, mean, knn, ridge, ridge-per-line, pls, gp]
